"""Defaults that the command line shows in its help, so nothing heavy is imported here."""

from typing import Literal

REPEATS = 3
Target = Literal["cpu", "estimate", "emulator", "hub", "npu"]
# In fp32 a package differs from the stock model only in the order of its sums.
MIN_CPU_SNR_DB = 60.0
