"""What a package is checked on: the user's inputs whole, and each NPU step at other lengths."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tilepass.build.parts import NpuPart
from tilepass.build.pieces import Piece
from tilepass.build.samples import excerpt, loudest_start
from tilepass.model.runtime import Feeds

WHOLE = "model"
MOST_EMULATED_WINDOWS = 4
_SHORT = 8
_LOUDER = 1.5


@dataclass(frozen=True)
class Case:
    """``scope`` is ``WHOLE`` or a step's name. ``reference`` says what is right."""

    scope: str
    input: str
    feeds: Feeds
    reference: Piece


@dataclass(frozen=True)
class Cases:
    """``held_out`` names the input that the emulator gets, and that calibration does without.

    ``louder`` tries the headroom of integers.
    """

    cpu: list[Case]
    emulator: list[Case]
    louder: list[Case]
    held_out: str
    left_out: list[str]


def choose_cases(original: Piece, inputs: Mapping[str, Feeds], parts: Sequence[NpuPart]) -> Cases:
    fitting = [label for label in inputs if all(_windows(part, label) for part in parts)]
    labels = sorted(fitting or inputs, key=parts[-1].frames.__getitem__)
    cheap = [n for n in fitting if all(_windows(p, n) <= MOST_EMULATED_WINDOWS for p in parts)]
    held_out = [label for label in labels if label in cheap or not cheap][len(cheap) // 2]
    spread = dict.fromkeys((held_out, labels[0], labels[-1]) if fitting else ())
    cpu = [Case(WHOLE, label, inputs[label], original) for label in spread]
    emulator, left_out = cpu[:1] if cheap else [], []
    if not fitting:
        left_out.append("The whole model: every input is longer than the largest size.")
    elif not cheap:
        left_out.append(
            "The whole model in the emulator: every input takes more than "
            f"{MOST_EMULATED_WINDOWS} windows. Its NPU steps were emulated alone."
        )
    for part in parts:
        cpu += _resized(part, held_out, _cpu_lengths(part))
        covered = part.frames[held_out] if cheap else 0
        emulator += _resized(part, held_out, _emulated_lengths(part, covered))
    return Cases(cpu, emulator, [_louder(part, held_out) for part in parts], held_out, left_out)


def _windows(part: NpuPart, label: str) -> int:
    """How many the input takes; 0 if it does not fit."""
    beyond = part.frames[label] - part.sizing.sizes[-1]
    if beyond <= 0:
        return 1
    return 1 - (-beyond // _hop(part)) if part.sizing.overlap else 0


def _hop(part: NpuPart) -> int:
    overlap = part.sizing.overlap
    return part.sizing.sizes[-1] - overlap.left - overlap.right if overlap else 0


def _short(part: NpuPart) -> int:
    return min(max(_SHORT, part.timing.shortest), part.sizing.sizes[0])


def _cpu_lengths(part: NpuPart) -> set[int]:
    """Every size full, and with windows the least and a good deal past one."""
    sizes = part.sizing.sizes
    if part.sizing.overlap is None:
        return {_short(part), *sizes}
    past = {sizes[-1] + 1, sizes[-1] + 2 * _hop(part) + _hop(part) // 3}
    return {part.timing.shortest, _short(part), *sizes, *past}


def _emulated_lengths(part: NpuPart, covered: int) -> set[int]:
    """A short one, a seam, and every graph, but nothing that ``covered`` frames already show."""
    sizes = part.sizing.sizes
    lengths = {_short(part)}
    if part.sizing.overlap and covered <= sizes[-1]:
        lengths.add(sizes[-1] + _hop(part))
    used = {next((size for size in sizes if size >= n), sizes[-1]) for n in (*lengths, covered)}
    return lengths | (set(sizes) - used)


def _resized(part: NpuPart, label: str, lengths: set[int]) -> Iterator[Case]:
    piece, sample, total = part.piece, part.samples[label], part.frames[label]
    (outputs,) = piece.run([sample])
    for frames in sorted(lengths):
        start = loudest_start(outputs, part.lengths, total, frames)
        feeds = excerpt(sample, part.lengths, start, frames)
        how = "repeated" if frames > total else "cut"
        yield Case(part.name, f"{label}, {how} to {frames}", feeds, piece)


def _louder(part: NpuPart, label: str) -> Case:
    (case,) = _resized(part, label, {min(part.frames[label], part.sizing.sizes[0])})
    feeds = {
        name: array * _LOUDER if array.dtype.kind == "f" and name in part.lengths else array
        for name, array in case.feeds.items()
    }
    return replace(case, input=f"{case.input}, times {_LOUDER}", feeds=feeds)
