"""``tilepass emulate``."""

from dataclasses import dataclass

from tilepass.checks.compare import compare
from tilepass.checks.coverage import blind_values
from tilepass.checks.execute import CannotLoad, CannotRun, run_on_cpu
from tilepass.checks.feeds import FeedSource, make_feeds, read_feeds, shapes_of
from tilepass.checks.verification import Divergence
from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.model.dims import Shapes, pin
from tilepass.model.graph import Graph
from tilepass.model.load import ModelSource, load
from tilepass.support.documents import Document
from tilepass.support.errors import CheckFailed
from tilepass.support.limits import EMULATE_SECONDS, MIN_EMULATED_SNR_DB, check_seconds
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.htp.emulator import run_emulated
from tilepass.targets.htp.losses import first_loss
from tilepass.targets.htp.precision import check_precision, is_quantised


@dataclass(frozen=True, kw_only=True)
class Emulation(Document):
    """``snr_db`` is by output. ``feeds`` is "given" or "random"."""

    FORMAT = "tilepass.emulation"

    model: str
    passed: bool
    min_snr_db: float
    snr_db: dict[str, float]
    first_loss: Divergence | None
    feeds: str
    setup: dict[str, str]


def emulate(
    model: ModelSource,
    *,
    inputs: FeedSource | None = None,
    shapes: Shapes | None = None,
    min_snr: float = MIN_EMULATED_SNR_DB,
    timeout: float = EMULATE_SECONDS,
    chip: ChipSource = DEFAULT_CHIP,
) -> Emulation:
    """Compare a chip's emulated result with the CPU's fp32, and find where a loss starts."""
    check_seconds("--timeout", timeout)
    chip = find_chip(chip)
    setup = compiler_setup(chip)
    source = load(model)
    check_precision(source, chip)
    setup["arithmetic"] = "integers" if is_quantised(source) else "fp16"
    given = None if inputs is None else read_feeds(inputs, source)
    graph = Graph(pin(source, shapes_of(given, shapes)))
    feeds = given or make_feeds(graph, {}, (1, 1), seed=0)
    try:
        (expected,) = run_on_cpu(graph.model, [feeds])
        emulated = run_emulated(graph.model, feeds, timeout, chip)
        differences = {name: compare(value, emulated[name]) for name, value in expected.items()}
        low = [name for name, difference in differences.items() if not difference.snr_db >= min_snr]
        loss = first_loss(graph, feeds, low, min_snr, timeout, chip) if low else None
        blind = [name for name in blind_values([expected]) if name not in graph.weights]
        if blind and not low:
            raise CannotRun(f"output {blind[0]!r} was NaN, empty or one value throughout")
    except CannotLoad as error:
        raise CheckFailed(
            f"{source.name} gives no fp32 result to compare with: {error}."
        ) from error
    except CannotRun as error:
        raise CheckFailed(
            f"{source.name} gives no fp32 result to compare with: {error}. "
            "Give real inputs with --inputs."
        ) from error
    return Emulation(
        model=source.name,
        passed=not low,
        min_snr_db=min_snr,
        snr_db={name: difference.snr_db for name, difference in differences.items()},
        first_loss=loss,
        feeds="given" if given else "random",
        setup=setup,
    )
