"""``tilepass build``."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tilepass.build.choosing.estimates import tables
from tilepass.build.destination import drafting
from tilepass.build.importing import imported
from tilepass.build.loop import (
    ASSEMBLING,
    BUCKETING,
    CHECKING,
    LINKING,
    PARTITIONING,
    PLANNING,
    Loop,
)
from tilepass.build.products import AsDropIn, AsPackage, failed
from tilepass.build.reporting.failure import failure_of, is_a_report, report_path
from tilepass.build.reporting.outcome import Build, GraphOutcome, StepOutcome, titled
from tilepass.build.request import Extras, Settings, Stretch, check_request
from tilepass.build.steps import Step
from tilepass.build.writing.assembly import Contents
from tilepass.checks.sources import Inputs, sources_of
from tilepass.checks.spectrum import MOST_MEL_DB
from tilepass.chips import ChipSource
from tilepass.model.dims import Shapes
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.store import weight_store
from tilepass.partition.piece import Piece
from tilepass.planning.outcome import Precision
from tilepass.recipes import RECIPES
from tilepass.support.children import workspace
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_PACKAGE_SNR_DB, TUNE_SECONDS
from tilepass.support.progress import begin, expect

_TIMING = "Timing the whole model"
_BYTES_OF_A_PIPER_VOICE = 63e6


def build(
    model: ModelSource,
    inputs: Inputs | None,
    output: StrPath,
    *,
    chips: ChipSource | Sequence[ChipSource] = (),
    precision: Precision | None = None,
    min_snr: float | None = None,
    sizes: Sequence[int] = (),
    room: float | None = None,
    leads_to_choice: bool = False,
    aim_db: float = 0.0,
    shapes: Shapes | None = None,
    budget: float = TUNE_SECONDS,
    tile: int | None = None,
    like: StrPath | None = None,
    stretches: Sequence[Stretch] = (),
    extras: Extras | None = None,
    search: bool = True,
    emulate: bool = True,
    fresh: bool = False,
    optimize_host: bool = True,
    edit: Callable[[Model], Model] | None = None,
) -> Build:
    """Take ``model`` through every stage, and write the checked package at ``output``.

    If that ends in .onnx, it is a drop-in. With no ``inputs``, one is made up, and it is in fp16.
    Without ``min_snr``, a voice that draws noise or sums a pitch is judged by its spectrum.
    A ``fresh`` build takes nothing from the cache, or from the record of the emulator's results.
    Each of ``stretches`` is an NPU step. One with no borders, as is the default, is the costliest
    piece, and brings the others that pay. ``sizes`` serve the stretches that have none.
    A model that gives logits, or ``leads_to_choice`` in a later model, may keep less in fp16.
    Whatever the gate, each step must keep ``aim_db`` on the input that the emulator gets.
    With no ``sizes``, a drop-in takes ``room`` times the longest input, or else a long sentence.
    Without ``search``, a size that has no stored plan is not tuned.
    ``shapes`` fix inputs by name; for any other shape, the package runs ``model`` on the host.
    ``edit`` changes the model before it is cut, and the checks still compare with ``model``.
    """
    start, target = time.monotonic(), Path(output)
    sources = [] if inputs is None else sources_of(inputs)
    recipe = RECIPES.get(extras.name) if extras else None
    settings = check_request(
        output,
        chips=chips,
        sizes=sizes,
        room=room,
        leads_to_choice=leads_to_choice,
        aim_db=aim_db,
        precision=precision if sources else _without_inputs(precision),
        min_snr=min_snr,
        default_snr=recipe.min_snr if recipe else MIN_PACKAGE_SNR_DB,
        budget=budget,
        tile=tile,
        like=like,
        search=search,
        emulate=emulate,
        optimize_host=optimize_host,
        fresh=fresh,
    )
    steps = [replace(one, sizes=one.sizes or sizes) for one in stretches or [Stretch()]]
    if len({step.name for step in steps}) < len(steps):
        raise BadInput("Two stretches have the same name. Give each its own.")
    source = load(model)
    input_files = [Path(one) for one in sources if not isinstance(one, Mapping)]
    product = (
        AsDropIn(target, extras.beside if extras else {}) if settings.drop_in else AsPackage(target)
    )
    product.check_replaceable([*filter(None, [source.path]), *source.side_files(), *input_files])
    speaks = recipe is not None
    with settings.caching(), drafting(target) as folder, workspace() as spare, weight_store():
        expect(_guessed_seconds(source, settings))
        read = imported(source, sources, shapes or {}, edit, speaks)
        del source  # ``read`` has all of it that is still needed.
        loop = Loop(read, steps, settings, extras)
        if isinstance(settled := loop.run(folder, spare), Step):
            command = _command(model, inputs, output, steps, shapes or {}, extras)
            raise failed(
                failure_of(read.original.name, settled, loop.tried, settings, command), target
            )
        begin(_TIMING)
        contents, finished = settled.contents, product.finish(folder, settled)
        outcome = Build(
            model=read.original.name,
            output=str(output),
            chips=list(settled.package.chips),
            verdict=finished.verdict,
            steps=titled(
                [_step_outcome(piece, contents) for piece in contents.pieces],
                [piece.original.proto for piece in contents.pieces],
            ),
            streams=settled.package.stream is not None,
            estimates=tables(contents.steps, contents.graphs, settings.chips),
            seconds=round(time.monotonic() - start, 1),
            min_snr_db=contents.settings.min_snr,
            most_mel_db=MOST_MEL_DB if settled.reference.by_spectrum else None,
            checks=finished.checks,
            not_checked=settled.package.not_checked,
            bytes=finished.bytes,
            versions=settled.package.versions,
            notes=[*read.notes, *_given_up(loop), *finished.notes],
            speaks=speaks,
            example=str(input_files[0]) if input_files else None,
            drop_in_options=finished.options,
        )
        product.publish(folder, outcome)
    if is_a_report(report_path(target)):  # Of an earlier try.
        report_path(target).unlink()
    return outcome


def _without_inputs(precision: Precision | None) -> Precision:
    if precision == "int16":
        raise BadInput("Integers are calibrated on real inputs. Give --inputs, or build in fp16.")
    return "fp16"


def _command(
    model: ModelSource,
    inputs: Inputs | None,
    output: StrPath,
    stretches: Sequence[Stretch],
    shapes: Shapes,
    extras: Extras | None,
) -> list[str]:
    """The words that ask for this build on a command line, but for those of its settings."""
    flags = [("-o", str(output)), ("--sizes", ",".join(map(str, stretches[-1].sizes)))]
    if extras and extras.command:
        verb = list(extras.command)
    else:
        verb = ["build", str(model if isinstance(model, str | Path) else load(model).name)]
        flags += [("--inputs", str(inputs) if isinstance(inputs, str | Path) else "")]
        flags += [("--from", name) for name in stretches[-1].start]
        flags += [("--to", name) for name in stretches[-1].end]
        flags += [("--shape", f"{n}={','.join(map(str, dims))}") for n, dims in shapes.items()]
    return [*verb, *(word for flag in flags if flag[1] for word in flag)]


def _given_up(loop: Loop) -> Iterator[str]:
    for why in dict.fromkeys(loop.on_host.values()):
        yield f"Left on the host: {why}."
    for one in loop.tried:
        yield f"Step {one.step} dropped {one.origin}. {one.why}"


def _guessed_seconds(original: Model, settings: Settings) -> dict[str, float]:
    """For the progress bar, which corrects them as it goes. A search announces its own."""
    scale = 0.2 + original.proto.ByteSize() / _BYTES_OF_A_PIPER_VOICE
    return {
        PARTITIONING: 10 * scale,
        BUCKETING: 5 * scale,
        PLANNING: (30 if settings.emulate else 8) * scale,
        ASSEMBLING: (10 if settings.chips else 2) * scale,
        CHECKING: (15 if settings.emulate else 4) * scale,
        **({LINKING: (40 if settings.emulate else 8) * scale} if settings.drop_in else {}),
        _TIMING: 5.0,
    }


def _step_outcome(piece: Piece, contents: Contents) -> StepOutcome:
    outcome = StepOutcome(
        name=piece.name,
        on_npu=piece.on_npu,
        nodes=len(piece.proto.graph.node),
        why=[piece.why] if piece.why else [],
        work_share=piece.work_share,
    )
    if not piece.on_npu:
        return outcome
    sizing = next(step.sizing for step in contents.steps if step.name == piece.name)
    floats: Literal["fp16", "fp32"] = "fp16" if contents.settings.chips else "fp32"
    made = [
        GraphOutcome(
            one.size,
            "int16" if one.is_integer else floats,
            one.candidate.why,
            one.candidate.out_of_time,
        )
        for one in contents.graphs[piece.name]
    ]
    why = [*_borders(piece), sizing.why]
    return replace(outcome, why=why, overlap=sizing.overlap, graphs=made, longest=sizing.longest)


def _borders(piece: Piece) -> Iterator[str]:
    assert piece.placement is not None
    yield f"It does {piece.work_share:.0%} of the model's arithmetic."
    for border in piece.placement.borders:
        yield f"It {'begins' if border.side == 'in' else 'ends'} at {border.value}: {border.why}."
