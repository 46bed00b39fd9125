"""Defaults that the command line shows in its help, so nothing heavy is imported here."""

from typing import Literal

BUCKETS = (64, 96, 128, 160)
VOICE = "af_heart"
REPEATS = 3
MIN_BUILD_SNR_DB = 35.0
Target = Literal["cpu", "estimate", "emulator", "hub", "projection"]

PUBLISHER = "MansfieldPlumbing/Kokoro-Hexagon, on a Galaxy S23 (V73) with QAIRT 2.46"
PUBLISHED_MS_PER_FRAME = {64: 5.35, 96: 6.10, 128: 9.04, 160: 8.63}
PUBLISHED_MEAN_RTF = 0.372
PUBLISHED_V75_RTF = 0.29
PUBLISHED_SPEED_UP = 1.52
