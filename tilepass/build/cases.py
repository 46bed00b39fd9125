"""What a package is checked on: the user's inputs, and longer, shorter and louder ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tilepass.build.parts import NpuPart
from tilepass.build.pieces import Piece
from tilepass.checks.execute import exposing
from tilepass.checks.feeds import shapes_of
from tilepass.checks.lengths import batch_symbols, feeds_at, named
from tilepass.checks.points import Point, find_points, pinned_values
from tilepass.checks.samples import excerpt
from tilepass.model.dims import bind, required_inputs
from tilepass.model.graph import Graph
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array, Feeds
from tilepass.support.cache import key_of
from tilepass.support.errors import BadInput

WHOLE = "model"
MOST_EMULATED_WINDOWS = 4
_WINDOWS_WITH_A_SEAM = 2
_SHORT, _EMPTIEST = 8, 16  # A short input has so many frames, or fills such a part of its graph.
_WELL_PADDED = 0.8
_FEWEST_FOR_A_NORM = 4  # Of fewer samples, a norm leaves little but its own rounding.
_LOUDER = 8
# The long case has this many frames, or else as many as so much arithmetic pays for.
_LONG_FRAMES = 4096
_LONG_FRAMES_WITHOUT_WINDOWS = 1024  # Attention takes memory by their square.
_LONG_FLOPS = 50e9
_CHEAP_FLOPS = 0.5e9  # The emulator takes a second or two for so much arithmetic.
_LOUDER_UP_TO_FLOPS = 4e9
_TOO_LONG_TO_EMULATE = (
    "The whole model in the emulator: every input fits no graph, or takes more than "
    f"{MOST_EMULATED_WINDOWS} windows. Its NPU steps were emulated alone."
)


@dataclass(frozen=True)
class Case:
    """One run of a package, or of the one step that ``scope`` names, and what it must equal.

    ``reference`` is the user's model, or its untouched nodes between that step's borders.
    ``is_given`` says that ``feeds`` are one of the user's inputs as it came. A step's
    ``frames`` are the length of its feeds.
    """

    scope: str
    input: str
    feeds: Feeds
    reference: Piece
    is_given: bool = False
    frames: int | None = None


@dataclass(frozen=True)
class Cases:
    """All the cases of a build, and in ``left_out`` what they do not cover.

    ``held_out`` names the input that the emulator gets, and that calibration does without.
    ``louder`` are for the emulator too: they leave the range of integers on purpose.
    The whole model is judged at ``points`` too. ``originals`` has each NPU step's reference.
    """

    cpu: list[Case]
    emulator: list[Case]
    louder: list[Case]
    held_out: str
    left_out: list[str]
    points: list[Point]
    originals: dict[str, Piece]


def choose_cases(original: Piece, inputs: Mapping[str, Feeds], parts: Sequence[NpuPart]) -> Cases:
    points = find_points(Graph(original.model))
    reference = _exposing(original, pinned_values(points))
    by_length = sorted(inputs, key=parts[-1].frames.__getitem__)
    windows = {
        label: max(_windows(part, label) for part in parts)
        for label in by_length
        if all(_fits(part, label) for part in parts)
    }
    held_out = _held_out(windows) if windows else by_length[0]
    is_cheap = held_out in windows and windows[held_out] <= MOST_EMULATED_WINDOWS
    given = dict.fromkeys((held_out, by_length[0], by_length[-1]))
    cpu = [Case(WHOLE, label, inputs[label], reference, is_given=True) for label in given]
    emulator, left_out = (cpu[:1], []) if is_cheap else ([], [_TOO_LONG_TO_EMULATE])
    whole = [held_out, *_for_other_sizes(parts[-1], windows, held_out)] if is_cheap else []
    emulator += [Case(WHOLE, one, inputs[one], reference, is_given=True) for one in whole[1:]]
    for part in parts:
        cpu += _excerpts(part, held_out, sorted(_cpu_lengths(part)))
        covered = {part.frames[label] for label in whole}
        # The longest first, so that the cores end at about the same time.
        lengths = sorted(_emulated_lengths(part, covered), reverse=True)
        emulator += _excerpts(part, held_out, lengths)
    cpu += _longer(cpu[0], parts)
    # The guard of a costly graph has been tried at such levels on the CPU.
    louder = [_louder(part, held_out) for part in parts if _flops(part) <= _LOUDER_UP_TO_FLOPS]
    originals = {part.name: part.piece.original for part in parts}
    return Cases(cpu, emulator, louder, held_out, left_out, points, originals)


def _exposing(piece: Piece, names: list[str]) -> Piece:
    if not names:
        return piece
    return Piece(piece.name, exposing(piece.model, names).proto, key_of(piece.key, names))


def _held_out(windows: Mapping[str, int]) -> str:
    """Every window costs the emulator seconds, and two show all that more would."""
    with_one_seam = [label for label in windows if windows[label] == _WINDOWS_WITH_A_SEAM]
    cheapest = [label for label in windows if windows[label] == min(windows.values())]
    candidates = with_one_seam or cheapest
    return candidates[len(candidates) // 2]


def _for_other_sizes(part: NpuPart, labels: Iterable[str], held_out: str) -> list[str]:
    """An input for each further graph of a step without windows, the longest first.

    The whole model shows more than the step alone would, and costs little more.
    """
    by_size = {_size_for(part, part.frames[label]): label for label in (*labels, held_out)}
    others = [label for label in reversed(by_size.values()) if label != held_out]
    return [] if part.sizing.overlap else others


def _size_for(part: NpuPart, frames: int) -> int:
    return next((size for size in part.sizing.sizes if size >= frames), part.sizing.sizes[-1])


def _fits(part: NpuPart, label: str) -> bool:
    return part.sizing.overlap is not None or part.frames[label] <= part.sizing.sizes[-1]


def _windows(part: NpuPart, label: str) -> int:
    beyond = part.frames[label] - part.sizing.sizes[-1]
    return 1 if beyond <= 0 else 1 + -(-beyond // _hop(part))


def _hop(part: NpuPart) -> int:
    overlap = part.sizing.overlap
    return part.sizing.sizes[-1] - overlap.left - overlap.right if overlap else 0


def _short(part: NpuPart) -> int:
    return min(
        max(_SHORT, part.sizing.sizes[0] // _EMPTIEST, part.timing.shortest), part.sizing.sizes[0]
    )


def _cpu_lengths(part: NpuPart) -> set[int]:
    """The least, a short one, every size full, and with windows a little and a lot past one."""
    sizes = part.sizing.sizes
    least = part.timing.shortest
    if not part.sizing.overlap:
        least = min(max(least, _FEWEST_FOR_A_NORM), sizes[0])
    lengths = {least, _short(part), *sizes}
    if part.sizing.overlap:
        lengths |= {sizes[-1] + 1, sizes[-1] + 2 * _hop(part) + _hop(part) // 3}
    return lengths


def _emulated_lengths(part: NpuPart, seen: set[int]) -> set[int]:
    """Every graph, a short input and a full window, but nothing that the lengths ``seen`` show.

    A step in windows takes no statistic of its padding, and the host makes its seams. So it gets
    a short input and a seam only if they are cheap.
    """
    sizes = part.sizing.sizes
    longest = max(seen, default=0)
    is_cheap = _flops(part) <= _CHEAP_FLOPS
    is_padded = any(n <= _WELL_PADDED * _size_for(part, n) for n in seen)
    needs_short = not (part.sizing.overlap or part.piece.is_minor or is_padded)
    lengths = {_short(part)} if is_cheap or needs_short else set()
    # A minor step is only repaired, so a window that is mostly full shows enough of it.
    enough = sizes[-1] // 2 if part.piece.is_minor and not is_cheap else sizes[-1]
    if part.sizing.overlap and longest <= enough:
        lengths.add(sizes[-1] + _hop(part) if is_cheap else sizes[-1])
    used = {_size_for(part, n) for n in lengths | seen}
    return (lengths | (set(sizes) - used)) - seen


def _flops(part: NpuPart) -> int:
    """Of one run of the largest graph."""
    padding = Padding.of(part.buckets[part.sizing.sizes[-1]])
    return padding.flops if padding and padding.flops else 1


def _excerpts(part: NpuPart, label: str, lengths: Sequence[int]) -> Iterator[Case]:
    reference, sample, total = part.piece.original, part.samples[label], part.frames[label]
    energy = _energy_by_frame(part, label)
    for frames in lengths:
        # The SNR of a pause would say nothing, so a short excerpt is the loudest.
        start = np.convolve(energy, np.ones(frames), "valid").argmax() if frames < total else 0
        feeds = excerpt(sample, part.lengths, int(start), frames)
        how = "repeated" if frames > total else "cut"
        yield Case(part.name, f"{label}, {how} to {frames}", feeds, reference, frames=frames)


def _energy_by_frame(part: NpuPart, label: str) -> list[float]:
    (outputs,) = part.piece.original.run([part.samples[label]])
    name = next((name for name in outputs if name in part.lengths), None)
    if name is None:
        return [0.0] * part.frames[label]
    values = np.moveaxis(np.nan_to_num(outputs[name].astype(float)), part.lengths[name].axis, 0)
    return [np.square(frame).sum() for frame in np.array_split(values, part.frames[label])]


def _louder(part: NpuPart, label: str) -> Case:
    (case,) = _excerpts(part, label, [min(part.frames[label], part.sizing.sizes[0])])
    feeds = {
        name: array * _LOUDER if _is_a_signal(array) else array
        for name, array in case.feeds.items()
    }
    return replace(case, input=f"{case.input}, times {_LOUDER}", feeds=feeds)


def _is_a_signal(array: Array) -> bool:
    """Codes have no level, and neither has a mask, which holds two values at most."""
    return array.dtype.kind == "f" and len(np.unique(array)) > 2


def _longer(case: Case, parts: Sequence[NpuPart]) -> list[Case]:
    """The whole model on an input repeated many times, or none if the model takes no such input.

    It shows what a model does only past some length, on the host as well.
    """
    shapes = shapes_of(case.reference.read(case.feeds))
    model = named(case.reference.model, shapes)
    sizes, batch = bind(model.proto, shapes), batch_symbols(model)
    in_time = [symbol for symbol, size in sizes.items() if size > 1 and symbol not in batch]
    declared = (kind.shape or () for kind in required_inputs(model.proto).values())
    has_image = any(len(set(shape) & set(in_time)) > 1 for shape in declared)
    if has_image or not any(part.lengths for part in parts):
        return []  # The package pins that shape, and a larger one would run only the original.
    times = min(_most_repeats(part, case.input) for part in parts)
    while in_time and times > 1:
        longer = sizes | {symbol: times * sizes[symbol] for symbol in in_time}
        feeds = feeds_at(Graph(model), longer, case.feeds, seed=0)
        with suppress(BadInput):  # The original may have a limit, such as a table of positions.
            case.reference.run([feeds])
            return [Case(WHOLE, f"{case.input}, {times} times over", feeds, case.reference)]
        times //= 2
    return []


def _most_repeats(part: NpuPart, label: str) -> int:
    most = _LONG_FRAMES if part.sizing.overlap else _LONG_FRAMES_WITHOUT_WINDOWS
    affordable = int(part.sizing.sizes[-1] * _LONG_FLOPS / _flops(part))
    return max(min(most, affordable) // part.frames[label], 2)
