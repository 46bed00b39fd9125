"""``tilepass estimate``."""

from collections.abc import Sequence

from tilepass.model.dims import Shapes
from tilepass.pipeline.workloads import Candidate, Models, candidates, tabulate
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS, check_seconds
from tilepass.targets.htp.compiler import compiler_setup, simulate
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results


def estimate(
    models: Models, *, shapes: Shapes | None = None, timeout: float = COMPILE_SECONDS
) -> Results:
    """Simulated time and traffic on V73. A compile that fails or times out is a row, not an error.

    Of the models that take the same inputs, the last is graded against the others.
    """
    check_seconds("--timeout", timeout)
    setup = compiler_setup()
    found = candidates(models, shapes)
    return Results([tabulate(list(zip(found, simulate_all(found, timeout), strict=True)))], setup)


def simulate_all(
    found: Sequence[Candidate], timeout: float, both_chips: bool = True
) -> list[Measurement]:
    with children.pool(children.cores()) as pool:
        return list(pool.map(lambda one: simulate(one.model, one.name, timeout, both_chips), found))
