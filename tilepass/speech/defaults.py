"""Defaults that the command line shows in its help, so nothing heavy is imported here."""

from typing import Literal

STDOUT = "-"
REPEATS = 3
EvalPlace = Literal["cpu", "estimate", "emulator", "hub", "npu", "projection"]
# In fp32 a package differs from the stock model only in the order of its sums.
MIN_CPU_SNR_DB = 60.0
# What 16-channel tiles gained on one AdaIN chain, on the device of Kokoro's published times.
SPEED_UP = 1.52
