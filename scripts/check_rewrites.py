"""Rewrites models, whole and with no further flags, and prints a Markdown table.

python scripts/check_rewrites.py MODEL...     scripts/zoo.py writes models to try.
"""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import tilepass
from tilepass.reports.blocks import Cell, Grid
from tilepass.reports.markdown import as_markdown

WAYS: dict[str, dict[str, Any]] = {
    "--tile 16": {"tile": 16},
    "--conv-tiles": {"conv_tiles": True},
    "--fold": {"fold": True},
}


def outcome(path: Path, how: dict[str, Any]) -> Cell:
    summary = tilepass.rewrite(path, **how).summary
    reasons = Counter(
        r.split(": ", 1)[-1].split(";")[0] for one in summary.regions for r in one.reasons
    )
    verdict = summary.verification.verdict if summary.verification else "unchanged"
    left = [f"{count} left: {reason}" for reason, count in reasons.most_common(2)]
    return [f"{summary.regions_rewritten} of {len(summary.regions)}, {verdict}", *left]


def main() -> None:
    rows: list[list[Cell]] = []
    for path in map(Path, sys.argv[1:]):
        rows.append([path.stem, *(outcome(path, how) for how in WAYS.values())])
        print(rows[-1], file=sys.stderr)
    print(as_markdown([Grid(["Model", *(f"Regions with {way}" for way in WAYS)], rows)]), end="")


if __name__ == "__main__":
    main()
