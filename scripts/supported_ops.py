"""Prints the table of supported ops in docs/models.md, from the rules themselves."""

from collections import defaultdict

from tilepass.passes.ops.table import RULES
from tilepass.reports.blocks import Cell, Grid
from tilepass.reports.markdown import as_markdown


def table() -> str:
    groups: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for op, rule in sorted(RULES.items()):
        groups[rule.family, rule.folds].append(op)
    rows: list[list[Cell]] = [
        [family, "yes" if folds else "no", ", ".join(ops)]
        for (family, folds), ops in sorted(groups.items())
    ]
    return as_markdown([Grid(["Family", "Also folds", "Ops that tile"], rows)])


if __name__ == "__main__":
    print(table(), end="")
