"""``tilepass build``."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tilepass.build.assembly import ORIGINAL, Contents, write_manifest
from tilepass.build.cases import Cases, choose_cases
from tilepass.build.defaults import optional_inputs, options_of, without_defaults
from tilepass.build.destination import drafting
from tilepass.build.drop_in.sizing import room_for
from tilepass.build.estimates import Estimator, losing, with_estimates
from tilepass.build.fixed_shapes import declaring, fitting, pinned, settled_axes, shapes_to_pin
from tilepass.build.graphs import Shipped
from tilepass.build.memories import with_fixed_memories
from tilepass.build.outcome import Build, GraphOutcome, StepOutcome, titled
from tilepass.build.parts import NpuPart, prepare_all
from tilepass.build.pieces import Piece, cut_pieces
from tilepass.build.products import LINKING, AsDropIn, AsPackage
from tilepass.build.ranking import PLANNING
from tilepass.build.request import Extras, Settings, Stretch, check_request
from tilepass.build.shipping import ASSEMBLING, CHECKING, BetterOnHost, Passed, ship
from tilepass.build.streaming import stream_of, stream_trim
from tilepass.checks.feeds import shapes_of
from tilepass.checks.samples import Samples
from tilepass.checks.sources import Inputs, sources_of
from tilepass.chips import ChipSource
from tilepass.model.dims import Shapes
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.runtime import Feeds
from tilepass.model.weights import fingerprint, self_contained
from tilepass.recipes import RECIPES
from tilepass.runner.package import Pinned
from tilepass.support import children
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_PACKAGE_SNR_DB, TUNE_SECONDS
from tilepass.support.progress import begin, expect
from tilepass.targets.results import Results
from tilepass.tuning.outcome import Precision

_PARTITIONING, _BUCKETING, _TIMING = "Partitioning", "Making buckets", "Timing the whole model"
_MAX_WEIGHT_BYTES = 1_000_000_000
_BYTES_OF_A_PIPER_VOICE = 63e6


def build(
    model: ModelSource,
    inputs: Inputs,
    output: StrPath,
    *,
    chips: ChipSource | Sequence[ChipSource] = (),
    precision: Precision | None = None,
    min_snr: float = MIN_PACKAGE_SNR_DB,
    sizes: Sequence[int] = (),
    shapes: Shapes | None = None,
    budget: float = TUNE_SECONDS,
    tile: int | None = None,
    like: StrPath | None = None,
    stretches: Sequence[Stretch] = (),
    extras: Extras | None = None,
    search: bool = True,
    emulate: bool = True,
    optimize_host: bool = True,
    edit: Callable[[Model], Model] | None = None,
) -> Build:
    """Take ``model`` through every stage, and write the checked package at ``output``.

    If that ends in .onnx, it is a drop-in.
    Each of ``stretches`` is an NPU step. One with no borders, as is the default, is the costliest
    piece, and brings the others that pay. ``sizes`` serve the stretches that have none.
    Without ``search``, a size that has no stored plan is not tuned.
    ``shapes`` fix inputs by name; for any other shape, the package runs ``model`` on the host.
    ``edit`` changes the model before it is cut, and the checks still compare with ``model``.
    """
    start, target = time.monotonic(), Path(output)
    settings = check_request(
        output,
        chips=chips,
        sizes=sizes,
        precision=precision,
        min_snr=min_snr,
        budget=budget,
        tile=tile,
        like=like,
        search=search,
        emulate=emulate,
        optimize_host=optimize_host,
    )
    steps = [replace(one, sizes=one.sizes or sizes) for one in stretches or [Stretch()]]
    if len({step.name for step in steps}) < len(steps):
        raise BadInput("Two stretches have the same name. Give each its own.")
    source, sources = load(model), sources_of(inputs)
    input_files = [Path(one) for one in sources if not isinstance(one, Mapping)]
    read = [*filter(None, [source.path]), *source.side_files(), *input_files]
    beside = extras.beside if extras else {}
    product = AsDropIn(target, beside) if settings.drop_in else AsPackage(target)
    product.check_replaceable(read)
    given = Samples.read(sources, source).by_source
    source, defaults = without_defaults(source, options_of(source, set().union(*given.values())))
    feeds: Mapping[str, Feeds] = {label: {**defaults, **one} for label, one in given.items()}
    original, speaks = _in_one_piece(source), bool(extras and extras.name in RECIPES)
    expect(_guessed_seconds(original, settings))
    with drafting(target) as folder:
        begin(_PARTITIONING)
        edited = _in_one_piece(edit(source)) if edit else original
        if fixed := shapes_to_pin(original.model, shapes or {}, feeds):
            edited = _in_one_piece(pinned(edited.model, fixed))
            feeds = fitting(edited.model, feeds)
        settled = settled_axes(edited.model, next(iter(feeds.values())))
        feeds = {
            n: one for n, one in feeds.items() if all(a.holds(shapes_of(one)) for a in settled)
        }
        if speaks and settled:  # A voice is not worth a second copy for batches.
            original, settled = (
                replace(original, proto=declaring(original.model, settled).proto),
                [],
            )
        edited, limits = with_fixed_memories(edited, feeds)
        pieces, values = cut_pieces(edited, steps, feeds, min_snr if settings.chips else None)
        begin(_BUCKETING)
        if not settings.tightest.fp16:
            minor = [piece.name for piece in pieces if piece.is_minor]
            pieces = _on_host(
                pieces, minor, "It is too small for integers, and the chip has no fp16."
            )
        room = room_for(original, feeds) if settings.drop_in else None
        chip = settings.tightest if settings.chips else None
        pieces, parts = prepare_all(pieces, steps, values, room, chip)
        for name, why in losing(parts, chip).items() if chip else ():
            pieces = _on_host(pieces, [name], why)
            parts = [part for part in parts if part.name != name]
        notes = []
        if weights := optional_inputs(source):
            notes.append(
                f"The export lists {len(weights)} weights as inputs, such as {weights[0]!r}. "
                "They are fixed. To keep one as an input, give it in --inputs."
            )
        limits = [*limits, *settled]
        while True:
            cases = choose_cases(original, feeds, parts)
            contents = Contents(
                original=original,
                pieces=pieces,
                stream=stream_of(parts[-1]),
                stream_trim=stream_trim(parts[-1], original),
                pinned=Pinned(fixed, ORIGINAL, limits) if fixed or limits else None,
                defaults=defaults,
                chips=settings.chips,
                extras=extras,
                emulate=settings.emulate,
                min_snr=min_snr,
                longest={one.name: one.sizing.longest or 1 for one in parts if settings.drop_in},
            )
            try:
                passed, estimates = _ship_and_time(folder, contents, parts, cases, settings)
                break
            except BetterOnHost as better:
                notes.append(f"Given back to the host: {', '.join(better.steps)}. {better}")
                pieces = _on_host(pieces, better.steps, f"It failed on the NPU. {better}")
                parts = [part for part in parts if part.name not in better.steps]
        unchecked = list(_not_checked(passed, cases, settings, len(feeds)))
        package = replace(with_estimates(passed.package, estimates), not_checked=unchecked)
        write_manifest(folder, package)
        finished = product.finish(folder, package, contents, cases)
        outcome = Build(
            model=source.name,
            output=str(output),
            chips=list(package.chips),
            verdict=finished.verdict,
            seconds=round(time.monotonic() - start, 1),
            steps=titled(
                [_step_outcome(piece, passed.graphs, settings) for piece in pieces],
                [piece.original.proto for piece in pieces],
            ),
            streams=package.stream is not None,
            estimates=estimates,
            min_snr_db=min_snr,
            checks=finished.checks,
            not_checked=unchecked,
            bytes=finished.bytes,
            versions=package.versions,
            notes=[*notes, *passed.notes, *finished.notes],
            speaks=speaks,
            example=str(input_files[0]) if input_files else None,
            drop_in_options=finished.options,
        )
        product.publish(folder, outcome)
    return outcome


def _on_host(pieces: Sequence[Piece], names: Sequence[str], why: str) -> list[Piece]:
    return [piece.on_host(why) if piece.name in names else piece for piece in pieces]


def _ship_and_time(
    folder: Path, contents: Contents, parts: Sequence[NpuPart], cases: Cases, settings: Settings
) -> tuple[Passed, Results]:
    with children.pool(1) as spare:
        main = [part for part in parts if not part.piece.is_minor]
        estimator = Estimator(main, settings.chips, spare)
        passed = ship(folder, contents, parts, cases, settings, estimator.start)
        begin(_TIMING)
        return passed, estimator.tables(passed.graphs)


def _guessed_seconds(original: Piece, settings: Settings) -> dict[str, float]:
    """For the progress bar, which corrects them as it goes. A search announces its own."""
    scale = 0.2 + original.proto.ByteSize() / _BYTES_OF_A_PIPER_VOICE
    return {
        _PARTITIONING: 10 * scale,
        _BUCKETING: 5 * scale,
        PLANNING: (25 if settings.may_quantise else 3) * scale,
        ASSEMBLING: (10 if settings.chips else 2) * scale,
        CHECKING: (40 if settings.emulate else 8) * scale,
        _TIMING: 15.0 if settings.chips else 5.0,
        **({LINKING: (40 if settings.emulate else 8) * scale} if settings.drop_in else {}),
    }


def _in_one_piece(model: Model) -> Piece:
    side_files = model.side_files()
    if sum(file.stat().st_size for file in side_files) > _MAX_WEIGHT_BYTES:
        raise BadInput(
            f"{model.name} has more than {_MAX_WEIGHT_BYTES / 1e9:.0f} GB of weights, which is the "
            "limit for a build. Take the vocoder out with tilepass cut, and build that."
        )
    proto = self_contained(model) if side_files else model.proto
    return Piece(model.name, proto, fingerprint(Model(proto)))


def _step_outcome(piece: Piece, graphs: Sequence[Shipped], settings: Settings) -> StepOutcome:
    nodes = len(piece.proto.graph.node)
    outcome = StepOutcome(
        name=piece.name,
        on_npu=piece.on_npu,
        nodes=nodes,
        why=[piece.why] if piece.why else [],
        work_share=piece.work_share,
    )
    if not (own := [graph for graph in graphs if graph.part.piece is piece]):
        return outcome
    sizing = own[0].part.sizing
    floats: Literal["fp16", "fp32"] = "fp16" if settings.chips else "fp32"
    made = [
        GraphOutcome(one.size, "int16" if one.is_integer else floats, one.why, one.out_of_time)
        for one in own
    ]
    why = [*_borders(piece), sizing.why]
    return replace(outcome, why=why, overlap=sizing.overlap, graphs=made, longest=sizing.longest)


def _borders(piece: Piece) -> Iterator[str]:
    assert piece.placement is not None
    yield f"It does {piece.work_share:.0%} of the model's arithmetic."
    for border in piece.placement.borders:
        yield f"It {'begins' if border.side == 'in' else 'ends'} at {border.value}: {border.why}."


def _not_checked(passed: Passed, cases: Cases, settings: Settings, inputs: int) -> Iterator[str]:
    if settings.chips:
        yield "Any run on a device. Times are the simulator's, and a chip's last bits may differ."
    if not settings.chips:
        yield "Anything on an NPU: the package has no chip."
    elif not settings.emulate:
        yield "The NPU's arithmetic: the emulator was turned off, so only fp32 graphs have run."
    elif passed.package.shares_weights:
        yield (
            "The binaries themselves: the emulator cannot load one that holds several graphs, so "
            "it ran each graph from a compile of its own."
        )
    yield from cases.left_out
    if (whole := sum(case.is_given for case in cases.cpu)) < inputs:
        yield f"{inputs - whole} of the {inputs} inputs, from end to end."
    if settings.chips:
        yield "Inner values that the range guard does not watch."
