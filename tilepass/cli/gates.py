"""Results that must end a command with a status other than 0, once they have been printed."""

from tilepass.support.errors import BadInput, CheckFailed, OutsideFailure
from tilepass.targets.grading import grade
from tilepass.targets.results import Results


def check_ratio(ratio: float | None) -> None:
    if ratio is not None and not 0 < ratio < float("inf"):
        raise BadInput(f"--fail-below must be above 0, not {ratio}.")


def require_success(results: Results, fail_below: float | None = None) -> None:
    for one in results.measurements:
        if one.status != "ok":
            way_out = (
                " Raise --timeout." if (one.status, one.source) == ("timeout", "estimate") else ""
            )
            raise OutsideFailure(f"{one.name}: {one.reason}.{way_out}")
    rows = [row for table in results.tables for row in table.rows]
    for row in rows:
        if row.check == "failed":
            raise CheckFailed(f"{row.workload}: the result is too far from the CPU's.")
    if fail_below is None:
        return
    for row in rows:
        rating, ratio, _ = grade(row)
        if ratio is None:
            raise CheckFailed(f"--fail-below has no ratio to judge for {row.ours.name}: {rating}.")
        if ratio < fail_below:
            raise CheckFailed(f"The ratio of {row.ours.name} is {ratio:.3f}, below {fail_below:g}.")
