"""``tilepass build``."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tilepass.build.assembly import Contents, write_manifest
from tilepass.build.attempts import Passed, first_to_pass
from tilepass.build.cases import Cases, choose_cases
from tilepass.build.destination import REPORT, check_replaceable, drafting, publish
from tilepass.build.estimates import estimate_graphs, with_estimates
from tilepass.build.graphs import Shipped
from tilepass.build.outcome import Build, GraphOutcome, StepOutcome
from tilepass.build.parts import prepare
from tilepass.build.pieces import Piece, cut_pieces
from tilepass.build.request import Extras, Precision, Settings, Stretch
from tilepass.build.samples import read_inputs
from tilepass.build.streaming import find_stream
from tilepass.checks.sources import Inputs, sources_of
from tilepass.chips import DEFAULT_CHIP, Chip, ChipSource, find_chip
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.weights import fingerprint, self_contained
from tilepass.runner.sessions import check_place
from tilepass.support.errors import BadInput
from tilepass.support.extras import require
from tilepass.support.files import StrPath
from tilepass.support.limits import TUNE_SECONDS

MIN_SNR_DB = 40.0
_MAX_WEIGHT_BYTES = 1_000_000_000


def build(
    model: ModelSource,
    inputs: Inputs,
    output: StrPath,
    *,
    chips: ChipSource | Sequence[ChipSource] = (),
    precision: Precision | None = None,
    min_snr: float = MIN_SNR_DB,
    sizes: Sequence[int] = (),
    budget: float = TUNE_SECONDS,
    stretches: Sequence[Stretch] = (),
    extras: Extras | None = None,
    search: bool = True,
    emulate: bool = True,
    optimize_host: bool = True,
    edit: Callable[[Model], Model] | None = None,
) -> Build:
    """Cut, bucket, tune, compile and check ``model``, and write the package at ``output``.

    Each of ``stretches`` is an NPU step; without any, there is one, which ``cut`` finds. ``sizes``
    serve those that have none. Without ``search``, a size that has no stored plan is not tuned.
    ``edit`` changes the model before it is cut, and the checks still compare with ``model``.
    """
    start, target = time.monotonic(), Path(output)
    named = [chips] if isinstance(chips, str | Chip) else chips
    settings = Settings(
        chips=list(dict.fromkeys(map(find_chip, named))) or [DEFAULT_CHIP],
        precision=precision,
        min_snr=min_snr,
        budget=budget,
        search=search,
        emulate=emulate,
        optimize_host=optimize_host,
    )
    steps = [replace(one, sizes=one.sizes or sizes) for one in stretches or [Stretch()]]
    if len({step.name for step in steps}) < len(steps):
        raise BadInput("Two stretches have the same name. Give each its own.")
    require("qnn")
    if emulate:
        check_place(real=False, way_out="Build there, or give --no-emulator.")
    source, sources = load(model), sources_of(inputs)
    files = [source.path, *source.side_files(), *sources]
    check_replaceable(target, [Path(f) for f in files if f and not isinstance(f, Mapping)])
    feeds, original = read_inputs(sources, source), _in_one_piece(source)
    with drafting(target) as folder:
        edited = _in_one_piece(edit(source)) if edit else original
        pieces, values = cut_pieces(edited, steps, feeds)
        on_npu = [piece for piece in pieces if piece.on_npu]
        parts = [prepare(*pair, values) for pair in zip(on_npu, steps, strict=True)]
        cases = choose_cases(original, feeds, parts)
        outputs = [value.name for value in original.proto.graph.output]
        contents = Contents(
            original=original,
            pieces=pieces,
            stream=find_stream(pieces, parts[-1], values[cases.held_out], outputs),
            chips=settings.chips,
            extras=extras,
        )
        passed = first_to_pass(folder, contents, parts, cases, settings)
        estimates = estimate_graphs(passed.graphs, settings.chips, budget)
        unchecked = list(_not_checked(passed, cases, settings, len(sources)))
        package = replace(with_estimates(passed.package, estimates), not_checked=unchecked)
        write_manifest(folder, package)
        sizes_on_disk: Counter[str] = Counter()
        for name, file in package.files.items():
            sizes_on_disk[name.partition("/")[0]] += file.bytes
        outcome = Build(
            model=source.name,
            output=str(output),
            chips=list(package.chips),
            seconds=round(time.monotonic() - start, 1),
            steps=[_step_outcome(piece, passed.graphs) for piece in pieces],
            streams=package.stream is not None,
            estimates=estimates,
            min_snr_db=min_snr,
            checks=package.checks,
            not_checked=unchecked,
            bytes=dict(sizes_on_disk),
            versions=package.versions,
            notes=passed.notes,
        )
        _write_report(outcome, folder)
        publish(folder, target)
    return outcome


def _write_report(outcome: Build, folder: Path) -> None:
    from tilepass.reports.render import report  # The layouts import this package's documents.

    # The page travels with the package, so it names no folder of this computer.
    report(replace(outcome, output=Path(outcome.output).resolve().name), folder / REPORT)


def _in_one_piece(model: Model) -> Piece:
    side_files = model.side_files()
    if sum(file.stat().st_size for file in side_files) > _MAX_WEIGHT_BYTES:
        raise BadInput(
            f"{model.name} has more than {_MAX_WEIGHT_BYTES / 1e9:.0f} GB of weights, which is the "
            "limit for a build. Take the vocoder out with tilepass cut, and build that."
        )
    proto = self_contained(model) if side_files else model.proto
    return Piece(model.name, proto, fingerprint(Model(proto)))


def _step_outcome(piece: Piece, graphs: Sequence[Shipped]) -> StepOutcome:
    nodes = len(piece.proto.graph.node)
    outcome = StepOutcome(name=piece.name, on_npu=piece.on_npu, nodes=nodes, why=[])
    if not (own := [graph for graph in graphs if graph.part.piece is piece]):
        return outcome
    sizing = own[0].part.sizing
    made = [GraphOutcome(g.size, "int16" if g.is_integer else "fp16", g.why) for g in own]
    return replace(outcome, why=[*_borders(piece), sizing.why], overlap=sizing.overlap, graphs=made)


def _borders(piece: Piece) -> Iterator[str]:
    assert piece.cutting is not None
    yield f"It does {piece.cutting.work_share:.0%} of the arithmetic of the model it was cut from."
    for border in piece.cutting.borders:
        yield f"It {'begins' if border.side == 'in' else 'ends'} at {border.value}: {border.why}."


def _not_checked(passed: Passed, cases: Cases, settings: Settings, inputs: int) -> Iterator[str]:
    yield "Any run on a device. Times are the simulator's, and a real chip's last bits may differ."
    if not settings.emulate:
        yield "The NPU's arithmetic: the emulator was turned off, so only fp32 graphs have run."
    elif passed.package.shares_weights:
        yield (
            "The binaries themselves: the emulator cannot load one that holds several graphs, so "
            "it ran each graph from a compile of its own."
        )
    yield from cases.left_out
    if (whole := sum(case.scope == "model" for case in cases.cpu)) < inputs:
        yield f"{inputs - whole} of the {inputs} inputs, from end to end."
    if any(graph.is_integer for graph in passed.graphs):
        yield "Inputs much louder than those given: integers clip beyond their calibrated range."
