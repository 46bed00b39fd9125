"""What a package is checked on: the user's inputs, and longer, shorter and louder ones."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tilepass.build.guard.hard_inputs import is_a_signal
from tilepass.build.request import Settings
from tilepass.build.steps import Step
from tilepass.build.trace import Trace
from tilepass.checks.execute import exposing
from tilepass.checks.points import Point, choices, find_points, held_values, judged_by_spectrum
from tilepass.checks.samples import excerpt
from tilepass.model.graph import Graph
from tilepass.model.runtime import Feeds
from tilepass.model.types import known_size
from tilepass.partition.piece import Piece
from tilepass.support.errors import BadInput

WHOLE = "model"
MOST_EMULATED_WINDOWS = 4
_SHORT, _EMPTIEST = 8, 16  # A short input has so many frames, or fills such a part of its graph.
_WELL_PADDED = 0.9
_FEWEST_FOR_A_NORM = 4  # Of fewer samples, a norm leaves little but its own rounding.
_LOUDER = 8
_FEWEST_IN_A_VOCABULARY = 1000  # Fewer logits may each go through a Sigmoid.
# The long case has this many frames, or else as many as so much arithmetic pays for.
_LONG_FRAMES = 4096
_LONG_FRAMES_WITHOUT_WINDOWS = 1024  # Attention takes memory by their square.
_LONG_FLOPS = 50e9
_LONG_BYTES = 100_000_000  # Of its inputs, among which a memory may be far the largest.
_CHEAP_FLOPS = 0.5e9  # The emulator takes a second or two for so much arithmetic.
TOO_LONG_TO_EMULATE = (
    "The whole model in the emulator: every input fits no graph, or takes more than "
    f"{MOST_EMULATED_WINDOWS} windows. Its NPU steps were emulated alone."
)


@dataclass(frozen=True)
class Case:
    """One run of a package, or of the step that ``scope`` names, and what it must equal.

    ``reference`` is the user's model, or its untouched nodes between that step's borders. A step
    that runs ``onwards`` is followed by the host's, up to the model's outputs. ``label`` names
    the user's input that it is made of, and ``is_given`` says that it is that input as it came.
    A step's ``frames`` are the length of its feeds. One that ``leaves_range`` does so on purpose.
    """

    scope: str
    input: str
    feeds: Feeds
    reference: Piece
    label: str = ""
    is_given: bool = False
    frames: int | None = None
    onwards: bool = False
    leaves_range: bool = False


@dataclass(frozen=True)
class Reference:
    """The user's ``model``, with its values at ``points`` as further outputs.

    From end to end, the outputs ``by_spectrum`` are judged by that, and not by their SNR.
    With ``by_choice``, the same logits must win too. The outputs ``over_vocabulary`` go through a
    Softmax, which passes on neither their level nor an error that is common to a row.
    ``pieces`` has its own nodes for each NPU step.
    """

    model: Piece
    points: list[Point]
    by_spectrum: list[str] = field(default_factory=list)
    by_choice: bool = False
    over_vocabulary: list[str] = field(default_factory=list)
    pieces: dict[str, Piece] = field(default_factory=dict)

    @classmethod
    def of(cls, original: Piece, settings: Settings) -> "Reference":
        points = find_points(graph := Graph(original.model))
        exposed = exposing(original.model, held_values(points))
        heard = judged_by_spectrum(points) if settings.by_spectrum else []
        chooses = settings.leads_to_choice or bool(choices(points))
        by_choice = chooses and settings.by_spectrum and not settings.insists_on_integers
        logits = [point.values[0] for point in choices(points) if by_choice]
        wide = [n for n in logits if known_size(graph.shape(n)[-1:]) >= _FEWEST_IN_A_VOCABULARY]
        return cls(Piece(original.name, exposed.proto), points, heard, by_choice, wide)

    def case(self, label: str, feeds: Feeds) -> Case:
        return Case(WHOLE, label, self.model.read(feeds), self.model, label, is_given=True)


@dataclass(frozen=True)
class Cases:
    """The cases of a step or of the whole model, by where they run."""

    cpu: list[Case]
    emulator: list[Case]


def held_out_of(steps: Sequence[Step]) -> str:
    """The input that the emulator gets, and that calibration does without.

    Every frame costs the emulator time, so it is the longest of those that run in the fewest.
    """

    def cost(label: str) -> tuple[float, int]:
        frames = [_frames_run(step, label) or np.inf for step in steps]
        main = max(range(len(steps)), key=lambda place: steps[place].piece.work_share)
        return frames[main] if np.isfinite(frames).all() else np.inf, -steps[-1].frames[label]

    return min(steps[-1].frames, key=cost)


def whole_cases(reference: Reference, trace: Trace, steps: Sequence[Step], held_out: str) -> Cases:
    by_length = sorted(trace.values, key=steps[-1].frames.__getitem__)
    labels = dict.fromkeys((held_out, by_length[0], by_length[-1]))
    cpu = [reference.case(label, trace.values[label]) for label in labels]
    is_cheap = all(
        0 < _frames_run(step, held_out) <= MOST_EMULATED_WINDOWS * step.sizes[-1] for step in steps
    )
    return Cases(cpu + _longer(cpu[0], trace, steps), cpu[:1] if is_cheap else [])


def step_cases(
    step: Step, reference: Reference, trace: Trace, held_out: str, hardest: str | None
) -> Cases:
    """Each gives the step the original's values. ``hardest`` is an input to emulate as well."""
    onwards = _to_the_outputs(step, reference, trace, held_out)
    seen = {case.frames or 0 for case in onwards}
    emulator = [*onwards, *_excerpts(step, held_out, sorted(_emulated_lengths(step, seen)))]
    if hardest and hardest != held_out:
        emulator += _excerpts(step, hardest, [min(step.frames[hardest], step.sizes[0])])
    return Cases(list(_excerpts(step, held_out, sorted(_cpu_lengths(step)))), emulator)


def louder(step: Step, label: str) -> Case:
    (case,) = _excerpts(step, label, [min(step.frames[label], step.sizes[0])])
    feeds = {
        name: array * _LOUDER if is_a_signal(array) else array for name, array in case.feeds.items()
    }
    return replace(case, input=f"{case.input}, times {_LOUDER}", feeds=feeds, leaves_range=True)


def _to_the_outputs(step: Step, reference: Reference, trace: Trace, held_out: str) -> list[Case]:
    """For the last NPU step, if it has no windows: an input for each size, to the model's end.

    That shows more than the step's own outputs would, and costs little more.
    """
    if step.sizing.overlap or trace.host_after(step.piece) is None:
        return []
    by_length = sorted(step.frames, key=step.frames.__getitem__)
    fitting = [label for label in (*by_length, held_out) if _frames_run(step, label)]
    by_size = {step.size_for(step.frames[label]): label for label in fitting}
    return [
        replace(
            reference.case(label, trace.values[label]),
            scope=step.name,
            feeds=trace.values[label],
            frames=step.frames[label],
            onwards=True,
        )
        for label in by_size.values()
    ]


def _frames_run(step: Step, label: str) -> int:
    """With padding and overlap. 0 if no graph takes the input."""
    frames, largest = step.frames[label], step.sizes[-1]
    if frames <= largest:
        return step.size_for(frames) if frames >= step.timing.shortest else 0
    return largest * (1 + -(-(frames - largest) // _hop(step))) if step.sizing.overlap else 0


def _hop(step: Step) -> int:
    overlap = step.sizing.overlap
    return step.sizes[-1] - overlap.left - overlap.right if overlap else 0


def _short(step: Step) -> int:
    return min(max(_SHORT, step.sizes[0] // _EMPTIEST, step.timing.shortest), step.sizes[0])


def _cpu_lengths(step: Step) -> set[int]:
    """The least, a short one, every size full, and with windows a little and a lot past one."""
    sizes, least = step.sizes, step.timing.shortest
    if not step.sizing.overlap:
        least = min(max(least, _FEWEST_FOR_A_NORM), sizes[0])
    lengths = {least, _short(step), *sizes}
    if step.sizing.overlap:
        lengths |= {sizes[-1] + 1, sizes[-1] + 2 * _hop(step) + _hop(step) // 3}
    return lengths


def _emulated_lengths(step: Step, seen: set[int]) -> set[int]:
    """Every graph, and a short input, but nothing that the lengths ``seen`` show.

    A step in windows takes no statistic of its padding, and the host makes its seams. So it gets
    a short input and a seam only if they are cheap.
    """
    is_cheap = step.flops(step.sizes[0]) * step.sizes[-1] / step.sizes[0] <= _CHEAP_FLOPS
    is_padded = any(n <= _WELL_PADDED * step.size_for(n) for n in seen)
    needs_short = not (step.sizing.overlap or step.piece.is_minor or is_padded)
    lengths = {_short(step)} if is_cheap or needs_short else set()
    if step.sizing.overlap and is_cheap:
        lengths.add(step.sizes[-1] + _hop(step))
    used = {step.size_for(n) for n in lengths | seen}
    return (lengths | (set(step.sizes) - used)) - seen


def _excerpts(step: Step, label: str, lengths: Sequence[int]) -> Iterator[Case]:
    reference, sample, total = step.piece.original, step.samples[label], step.frames[label]
    energy = _energy_by_frame(step, label) if lengths else []
    for frames in lengths:
        # The SNR of a pause would say nothing, so a short excerpt is the loudest.
        start = np.convolve(energy, np.ones(frames), "valid").argmax() if frames < total else 0
        feeds = excerpt(sample, step.lengths, int(start), frames)
        name = f"{label}, {'repeated' if frames > total else 'cut'} to {frames}"
        yield Case(
            step.name, name if step.lengths else label, feeds, reference, label, frames=frames
        )


def _energy_by_frame(step: Step, label: str) -> list[float]:
    (outputs,) = step.piece.original.run([step.samples[label]])
    name = next((name for name in outputs if name in step.lengths), None)
    if name is None:
        return [0.0] * step.frames[label]
    values = np.moveaxis(np.nan_to_num(outputs[name].astype(float)), step.lengths[name].axis, 0)
    return [np.square(frame).sum() for frame in np.array_split(values, step.frames[label])]


def _longer(case: Case, trace: Trace, steps: Sequence[Step]) -> list[Case]:
    """The whole model on an input repeated many times, or none if the model takes no such input.

    It shows what a model does only past some length, on the host as well.
    """
    if not any(step.lengths for step in steps):
        return []
    fitting = max(_LONG_BYTES // (sum(one.nbytes for one in case.feeds.values()) or 1), 2)
    times = min(fitting, *(_most_repeats(step, case.label) for step in steps))
    while times > 1 and (feeds := trace.resized(case.label, times)):
        with suppress(BadInput):  # The original may have a limit, such as a table of positions.
            case.reference.run([feeds])
            name = f"{case.label}, {times} times over"
            return [replace(case, input=name, feeds=feeds, is_given=False)]
        times //= 2
    return []


def _most_repeats(step: Step, label: str) -> int:
    most = _LONG_FRAMES if step.sizing.overlap else _LONG_FRAMES_WITHOUT_WINDOWS
    affordable = int(step.sizes[0] * _LONG_FLOPS / step.flops(step.sizes[0]))
    return max(min(most, affordable) // step.frames[label], 2)
