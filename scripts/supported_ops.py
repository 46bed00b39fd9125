"""Prints the table of supported ops in docs/models.md, from the rules themselves."""

from collections import defaultdict

from tilepass.passes.ops.table import RULES
from tilepass.reports.blocks import Cell, Grid
from tilepass.reports.markdown import as_markdown


def table() -> str:
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for op, rule in sorted(RULES.items()):
        if rule.split is None and rule.time.kind == "opaque":
            continue
        channels = "tiles, folds" if rule.folds else "tiles" if rule.split else "stays whole"
        groups[rule.family, channels, rule.time.kind].append(op + "†" * (not rule.compiles))
    rows: list[list[Cell]] = [[*key, ", ".join(ops)] for key, ops in sorted(groups.items())]
    return as_markdown([Grid(["Family", "In a chain", "In time", "Ops"], rows)])


if __name__ == "__main__":
    print(table(), end="")
