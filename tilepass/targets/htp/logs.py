"""Reading the compiler's log and profile."""

import csv
import re
from collections import Counter
from pathlib import Path

_BYTES = re.compile(r"\b(spill|fill|read_total|write_total)_bytes=(\d+)")
_SPILL_BUFFER = re.compile(r"\btotalSpillFillBufferSize=(\d+)")
_PROFILE_EVENTS = {
    "Simulated (Accelerator exec time us)": "us",
    "Simulated (Accelerator exec time us (lower estimate))": "low_us",
    "Simulated (Accelerator exec time us (upper estimate))": "high_us",
    "Missing Ops (Number of Ops with no Costs associated)": "unpriced_ops",
}


def read_byte_counts(log: Path) -> dict[str, int]:
    """Spill, fill, read and write totals. The profile has them too, but wrapped at 32 bits."""
    counts: Counter[str] = Counter()
    with log.open(errors="replace") as lines:
        for line in lines:
            if "_bytes=" in line and (match := _BYTES.search(line)):
                counts[match[1]] += int(match[2])
            elif "BufferSize=" in line and (match := _SPILL_BUFFER.search(line)):
                counts["spill_buffer"] = max(counts["spill_buffer"], int(match[1]))
    return dict(counts)


def read_profile(profile: Path) -> dict[str, int]:
    figures: Counter[str] = Counter()
    if profile.exists():
        with profile.open(errors="replace", newline="") as file:
            for row in csv.reader(file, quoting=csv.QUOTE_NONE):
                if row and row[-1] in _PROFILE_EVENTS:
                    figures[_PROFILE_EVENTS[row[-1]]] += int(row[2])
    return dict(figures)
