"""Default budgets, and bounds far above real use past which tilepass refuses, not hangs."""

from tilepass.support.errors import BadInput

MAX_NODES = 5_000_000
MAX_NESTING = 24
MAX_FEED_BYTES = 4_000_000_000
CHECK_SECONDS = 900.0
COMPILE_SECONDS = 1800.0
EMULATE_SECONDS = 7200.0
HUB_SECONDS = 3600.0
SCRIPT_SECONDS = 600.0
TUNE_SECONDS = 1100.0
MAX_SIZE = 1_000_000  # A frame may be a sample of audio.
MAX_TENSOR_BYTES = 1_000_000_000
MIN_BUCKET_SNR_DB = 90.0
MIN_PACKAGE_SNR_DB = 40.0
MIN_EMULATED_SNR_DB = 30.0


def check_seconds(flag: str, seconds: float) -> None:
    if not seconds > 0:
        raise BadInput(f"{flag} must be above 0 seconds, not {seconds}.")
