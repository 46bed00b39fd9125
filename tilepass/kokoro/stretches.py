"""The two stretches of Kokoro that a package runs on the NPU, and their stored plans.

All that leads to F0 stays on the host in fp32. The harmonic source turns F0 into a phase, so
merely rounding ALBERT's output to fp16 takes the waveform below 30 dB.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from tilepass.build.request import Stretch
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.store import tuned_plan
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Region, analyse
from tilepass.passes.decide import decide
from tilepass.passes.plan import Choice, Plan

_TEXT = "/encoder/MatMul_1_output_0"
_PROSODY = "/encoder/Transpose_2_output_0"  # The N blocks, which predict energy, start here.
_PROSODY_NORMALISED = "/encoder/F0.0/norm1/Div_1_output_0"  # They share it with the F0 blocks.
_PROSODY_STYLE = "/encoder/Slice_output_0"
_PITCH = "/decoder/decoder/F0_conv/Conv_output_0"
_STYLE = "/decoder/Slice_output_0"
_FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"
_HARMONICS = "/decoder/decoder/generator/Concat_3_output_0"
_SPECTRUM = "/decoder/decoder/generator/conv_post/Conv_output_0"
_EXPORTED = {"features": _FEATURES, "style": _STYLE, "harmonics": _HARMONICS, "spectrum": _SPECTRUM}
_Entry = TypeVar("_Entry")
_FOLDED = Choice(rows=8)


def stretches(sizes: Sequence[int], precision: str | None = None) -> list[Stretch]:
    """In int16 only the generator changes: the decoder is a twelfth of its time."""
    generator = {
        size: _in_integers(size) if precision == "int16" else _in_fp16(size) for size in sizes
    }
    return [
        Stretch(
            "decoder",
            start=(_TEXT, _PROSODY, _PROSODY_NORMALISED, _PROSODY_STYLE, _PITCH, _STYLE),
            end=(_FEATURES,),
            plans=dict.fromkeys(sizes, partial(_plan_for, stored={})),
        ),
        Stretch(
            "generator",
            start=(_FEATURES, _STYLE, _HARMONICS),
            end=(_SPECTRUM,),
            plans=generator,
        ),
    ]


def _in_fp16(size: int) -> Callable[[Model], Plan]:
    nearest = min(BUCKETS, key=lambda stored: abs(stored - size))
    return partial(_plan_for, stored=Plan.load(tuned_plan(nearest)).choices)


def _in_integers(size: int) -> Callable[[Model], Plan]:
    """The stored ranges come from many voices, so they are kept and not measured again."""
    plan = Plan.load(tuned_plan(size, "int16"))
    assert plan.integers is not None
    integers = replace(
        plan.integers,
        weights=_with_stock_names(plan.integers.weights),
        ranges=_with_stock_names(plan.integers.ranges),
        centres=_with_stock_names(plan.integers.centres),
    )
    return lambda bucket: replace(plan, fingerprint=fingerprint(bucket), integers=integers)


def _with_stock_names(by_value: Mapping[str, _Entry]) -> dict[str, _Entry]:
    """The exported generator renames its inputs and output, and a build does not."""
    split = ((name.partition("/"), entry) for name, entry in by_value.items())
    return {_EXPORTED.get(top, top) + slash + rest: entry for (top, slash, rest), entry in split}


def _plan_for(bucket: Model, stored: Mapping[str, Choice]) -> Plan:
    """A region takes the choice stored for any of its values, and is only folded if it has none.

    The plans were tuned on the exported generator, whose bytes are not those of a build's bucket.
    """

    def wanted(region: Region) -> Choice:
        values = (member.node.output for member in (*region.members, *region.chain.members))
        return next((stored[value] for value in values if value in stored), _FOLDED)

    decisions = decide(analyse(Graph(bucket)), wanted)
    choices = {region.name: decision.choice for region, decision in decisions.items()}
    return Plan.of(bucket.name, fingerprint(bucket), choices, {})
