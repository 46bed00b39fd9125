"""Bounds far above real use, past which tilepass refuses instead of hanging."""

from tilepass.support.errors import BadInput

MAX_NODES = 5_000_000
MAX_NESTING = 24
MAX_FEED_BYTES = 4_000_000_000
CHECK_SECONDS = 900.0
COMPILE_SECONDS = 1800.0
EMULATE_SECONDS = 7200.0


def check_seconds(flag: str, seconds: float) -> None:
    if not seconds > 0:
        raise BadInput(f"{flag} must be above 0 seconds, not {seconds}.")
