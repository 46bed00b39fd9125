"""Numbers as text. What was not recorded is a dot, never a zero."""

from math import floor

from tilepass.checks.compare import SNR_LIMIT_DB
from tilepass.targets.measurement import Source

NOT_RECORDED = "·"
NOTHING_RAN = "—"
TIME_HEADINGS: dict[Source, str] = {
    "device": "Device time",
    "estimate": "Estimated time",
    "cpu": "CPU time",
    "projection": "Projected time",
}
SOURCE_NOTES: dict[Source, str] = {
    "device": "Source: device. Measured through Qualcomm AI Hub; the median of the warm runs.",
    "estimate": "Source: estimate. Qualcomm's simulator, not a measurement on a device.",
    "cpu": "Source: cpu. The median of the warm runs on the host. No evidence about an NPU.",
    "projection": "Source: projection. Arithmetic on other figures, not a measurement.",
}


def number(value: float | None, unit: str = "", digits: int | None = None) -> str:
    """Three significant digits, unless ``digits`` gives the decimals."""
    if value is None:
        return NOT_RECORDED
    if digits is None and 0 < abs(value) < 0.1:
        return f"{value:.2g}{unit}"
    if digits is None:
        digits = 0 if isinstance(value, int) or abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{digits}f}{unit}"


def size(count: int | None) -> str:
    """In decimal units."""
    if count is None:
        return NOT_RECORDED
    return number(count / 1e6, " MB") if count >= 100_000 else number(count / 1e3, " kB")


def on_chip_size(count: int) -> str:
    """In the binary units in which VTCM is counted."""
    return number(count / 2**20, " MiB") if count >= 2**17 else number(count / 2**10, " KiB")


def decibels(snr: float | None) -> str:
    if snr is not None and abs(snr) >= SNR_LIMIT_DB:
        return "no error" if snr > 0 else "NaN, infinite or all error"
    return number(snr, " dB", 1)


def real_time_factor(value: float) -> str:
    return number(value, digits=None if isinstance(value, int) else 3 if value >= 0.01 else 4)


def ratio(value: float) -> str:
    """Rounded down: rounded up, 0.949 would read as level."""
    return f"{floor(round(value * 100, 6)) / 100:.2f}×"


def percent(share: float | None) -> str:
    return NOT_RECORDED if share is None else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
