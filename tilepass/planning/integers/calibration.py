"""The range of every value, from runs on the CPU."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tilepass.checks.execute import Outputs, run_on_cpu
from tilepass.checks.samples import Sample, evenly, padded_excerpt
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array
from tilepass.model.types import known_size
from tilepass.passes.lower import Lowered, lower
from tilepass.passes.plan import Integers, Plan
from tilepass.passes.quantise.centres import carriers
from tilepass.passes.quantise.gains import convs_behind
from tilepass.passes.quantise.loud_angles import cosine_snake
from tilepass.passes.quantise.parameters import Range
from tilepass.passes.quantise.qdq import needs_range
from tilepass.passes.quantise.sites import norm_site
from tilepass.passes.through.convs import BLOCK_CHANNELS, unchunked
from tilepass.planning.outcome import Clipped
from tilepass.support.errors import BadInput

# Room for louder inputs than those seen. Each doubling costs one of the 16 bits.
_HEADROOM = 2.0
_HEADROOM_OF_FEW = 3.0
TIGHT_HEADROOM = 1.3
_SMALL = 1024  # Such values, as a speaker's, vary most and cost least, so they are never tight.
FEW = 4
_FEWEST_SAMPLES = 16  # The variance of fewer can be tiny, which would widen every range.
_EMPTIEST = 16  # Where one sample in so many is valid, a norm needs four times the range.
_CENTRED_ON = 6
_ROOM_OF_A_CHANNEL, _MOST_GAIN = 1.5, 8  # One channel's peak varies more than the highest does.
_LARGE_ANGLE = 100.0  # In radians. Below it, finer steps are not worth another Conv and an Add.
_LOPSIDED = 4.0  # A mean of this many deviations costs a masked norm up to 4 bits.


def _watching(builder: Builder, names: list[str], samples: Sequence[Sample]) -> list[Outputs]:
    """Runs the builder's graph with the builder's nodes added, which make ``names``."""
    graph = builder.graph
    builder.nodes[:0] = [node.proto for node in graph.nodes]
    graph.outputs.update(names)
    model = builder.finish()
    graph.outputs.difference_update(names)
    return run_on_cpu(model, [sample.feeds for sample in samples], names)


def extremes(arranged: Lowered, samples: Sequence[Sample]) -> dict[str, Array]:
    """For each value that needs a range, a row of its extremes in each sample."""
    graph, ends = arranged.graph, []
    builder, names = Builder(graph), needs_range(graph)
    for name in names:
        valid = _part_that_counts(name, graph)
        if mask := arranged.masked_later.get(valid):
            valid = builder.op("Mul", [valid, mask], f"{name}/valid")
        ends += [builder.op(op, [valid], op, keepdims=0) for op in ("ReduceMin", "ReduceMax")]
    runs = _watching(builder, ends, samples)
    table = np.array([[run[end] for end in ends] for run in runs]).reshape(len(runs), -1, 2)
    chunks = defaultdict(list)
    for index, name in enumerate(names):
        chunks[unchunked(name)].append(table[:, index])
    return {name: np.concatenate(parts, axis=1) for name, parts in chunks.items()}


def _part_that_counts(name: str, graph: Graph) -> str:
    """What a Slice drops, or a Clip cuts off, needs no room."""
    part = later = name
    while (reader := graph.sole_reader(later)) and reader.op in ("Slice", "Concat", "Clip"):
        if reader.op == "Clip" or (reader.op == "Slice" and part == later):
            part = reader.output
        later = reader.output
    return part


def calibrate(graph: Graph, schedule: Plan, samples: Sequence[Sample]) -> Plan:
    """``schedule`` with the ranges of ``samples``. They serve any choice of weights.

    If it has centres or gains already, they are kept.
    """
    assert schedule.integers is not None
    given, plan = schedule.integers, replace(schedule, integers=Integers())
    prepared, few = lower(graph, plan, before="equalise"), evenly(samples, _CENTRED_ON)
    centres, gains = given.centres or _centres(prepared, few), given.gains or _gains(prepared, few)
    integers = Integers(centres=centres, gains=gains, tight=given.tight)
    arranged = prepared.resume(replace(plan, integers=integers), before="quantise")
    ranges = _ranges(arranged, samples, _headroom(samples, given.tight))
    integers = replace(integers, weights=given.weights, ranges=ranges, narrow=given.narrow)
    return replace(schedule, integers=integers)


def arranged_for(graph: Graph, plan: Plan) -> Lowered:
    """The float graph that is calibrated. With 16-bit weights it has the values of every plan."""
    assert plan.integers is not None
    integers = replace(plan.integers, weights={})
    return lower(graph, replace(plan, integers=integers), before="quantise")


def _centres(prepared: Lowered, samples: Sequence[Sample]) -> dict[str, list[float]]:
    """The mean of each channel before a masked norm, if it is free to take off, or is large."""
    graph, masks = prepared.graph, prepared.masks
    sites = (norm_site(node, graph, masks) for node in graph.nodes)
    builder, moments = Builder(graph), {}
    for site in (site for site in sites if site and site.mask):
        data, axes = site.data, range(2, len(graph.shape(site.data)))
        powers = (data, builder.op("Mul", [data, data], "square"))
        moments[data] = [
            builder.op("Div", [builder.mean(power, axes, "diluted"), site.share], "moment")
            for power in powers
        ]
    names = [name for pair in moments.values() for name in pair]
    runs = _watching(builder, names, samples) if names else []
    centres = {}
    for data, pair in moments.items():
        means, squares = (np.array([run[name].ravel() for run in runs], float) for name in pair)
        if carriers(data, graph) or (means**2 > _LOPSIDED**2 * (squares - means**2)).any():
            centres[data] = [float(f"{mean:.3g}") for mean in means.mean(0)]
    return centres


def _gains(prepared: Lowered, samples: Sequence[Sample]) -> dict[str, list[float]]:
    """For the activations whose channels are unlike enough for it to pay."""
    graph, masks = prepared.graph, prepared.masks
    builder, peaks = Builder(graph), {}
    for node in graph.nodes:
        if convs := convs_behind(node, graph, masks):
            value = convs[0].input(0)
        elif cosine_snake(node, graph, masks):
            value = node.input(0)
        else:
            continue
        sizes = builder.op("Abs", [value], "size")
        peaks[node] = builder.op("ReduceMax", [sizes], "peak", keepdims=0)
        builder.set_axes(builder.nodes[-1], [0, *range(2, len(graph.shape(node.output)))])
    runs = _watching(builder, list(peaks.values()), samples) if peaks else []
    gains = {}
    for node, peak in peaks.items():
        seen = np.nan_to_num(np.max([run[peak] for run in runs], axis=0), posinf=0)
        if (own := (_turned_down if node.op == "Cos" else _turned_up)(seen)) is not None:
            gains[node.output] = [float(f"{gain:.2g}") for gain in own]
    return gains


def _turned_up(peaks: Array) -> Array | None:
    """What brings each channel's peak near the highest, where most channels gain a bit by it."""
    gains = np.clip(peaks.max() / (_ROOM_OF_A_CHANNEL * peaks + 1e-30), 1, _MOST_GAIN)
    return gains if np.median(gains) >= 2 else None


def _turned_down(peaks: Array) -> Array | None:
    """What brings the loudest block of angles below the rest, where those gain two bits by it."""
    rest = np.sort(peaks)[:-BLOCK_CHANNELS].max(initial=0)
    if not 0 < 4 * rest <= peaks.max() or peaks.max() < _LARGE_ANGLE:
        return None
    return np.where(peaks > rest, rest / (_ROOM_OF_A_CHANNEL * np.maximum(peaks, rest)), 1)


def _ranges(arranged: Lowered, samples: Sequence[Sample], headroom: float) -> dict[str, Range]:
    seen = extremes(arranged, [*samples, *_other_lengths(arranged.graph, samples[0])])
    ranges = {}
    for name, ends in seen.items():
        is_small = (
            0 < known_size(arranged.graph.shape(_part_that_counts(name, arranged.graph))) <= _SMALL
        )
        if not np.isfinite(ends[: len(samples)]).all():
            raise BadInput(
                f"On one of --inputs the value {name!r} is NaN or infinite, which integers cannot "
                "hold. Leave that input out."
            )
        finite = ends[np.isfinite(ends)]
        widened = _times(
            (finite.min(initial=0), finite.max(initial=0)),
            max(headroom, _HEADROOM) if is_small else headroom,
        )
        ranges[name] = (0.0, 1.0) if name in arranged.masks else widened
    return ranges


def may_be_tight(samples: Sequence[Sample]) -> bool:
    """Little headroom gains some decibels, but a few inputs say too little about the peaks."""
    return len({sample.source for sample in samples}) >= FEW


def _headroom(samples: Sequence[Sample], tight: bool) -> float:
    if tight and may_be_tight(samples):
        return TIGHT_HEADROOM
    return _HEADROOM if len(samples) >= FEW else _HEADROOM_OF_FEW


def _times(ends: Range, factor: float) -> Range:
    return float(f"{ends[0] * factor:.4g}"), float(f"{ends[1] * factor:.4g}")


def _other_lengths(graph: Graph, sample: Sample) -> list[Sample]:
    """A very short input and a full one. What is computed from the masks peaks there."""
    padding = Padding.of(graph.model)
    if padding is None or sample.length is None:
        return []
    least = max(padding.size // _EMPTIEST, 1)
    lengths = (n for n in range(least, padding.size + 1) if _has_samples(padding, n))
    return [
        padded_excerpt(sample, padding, sample.length // 2, length)
        for length in (next(lengths, padding.size), padding.size)
    ]


def _has_samples(padding: Padding, length: int) -> bool:
    return all(
        p.valid.at(length) >= _FEWEST_SAMPLES for p in (padding.inputs | padding.masks).values()
    )


def clipping(
    arranged: Lowered, ranges: Mapping[str, Range], samples: Sequence[Sample]
) -> list[Clipped]:
    """The values that ``samples`` take out of their ranges, the worst first."""
    found = []
    for name, ends in extremes(arranged, samples).items():
        (low, high), lowest, highest = ranges[name], float(ends.min()), float(ends.max())
        excess = max(low - lowest, highest - high) / ((high - low) or 1)
        if excess > 1e-4:
            found.append((excess, Clipped(name, (low, high), (lowest, highest))))
    return [clipped for _, clipped in sorted(found, key=lambda pair: -pair[0])]
