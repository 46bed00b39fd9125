"""``tilepass emulate``."""

from dataclasses import dataclass
from functools import partial

from tilepass.checks.execute import CannotLoad, CannotRun
from tilepass.checks.feeds import FeedSource, make_feeds, read_feeds, shapes_of
from tilepass.checks.judge import Blind, Gate, judge, on_cpu
from tilepass.checks.verification import Divergence
from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.model.dims import Shapes, pin
from tilepass.model.graph import Graph
from tilepass.model.load import ModelSource, load
from tilepass.support.documents import Document
from tilepass.support.errors import CheckFailed
from tilepass.support.limits import EMULATE_SECONDS, MIN_EMULATED_SNR_DB, check_seconds
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.htp.emulator import run_emulated_each
from tilepass.targets.htp.losses import first_loss
from tilepass.targets.htp.precision import check_precision, is_quantised


@dataclass(frozen=True, kw_only=True)
class Emulation(Document):
    """The result of ``emulate``. ``snr_db`` is by output. ``feeds`` is "given" or "random"."""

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
    emulator = partial(run_emulated_each, graph.model, seconds=timeout, chip=chip)
    try:
        judgement = judge(on_cpu(graph.model), emulator, [feeds], Gate(min_snr, graph.weights))
        low = judgement.failing
        loss = first_loss(graph, feeds, low, min_snr, timeout, chip) if low else None
    except CannotRun as error:
        way_out = (
            "" if isinstance(error, CannotLoad | Blind) else " Give real inputs with --inputs."
        )
        raise CheckFailed(
            f"{source.name} gives no fp32 result to compare with: {error}.{way_out}"
        ) from error
    return Emulation(
        model=source.name,
        passed=judgement.passed,
        min_snr_db=min_snr,
        snr_db=judgement.snr_by_value,
        first_loss=loss,
        feeds="given" if given else "random",
        setup=setup,
    )
