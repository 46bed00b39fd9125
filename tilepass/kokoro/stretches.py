"""The two stretches of Kokoro that a package runs on the NPU, and their stored plans.

All that leads to F0 stays on the host in fp32. The harmonic source turns F0 into a phase, so
merely rounding ALBERT's output to fp16 takes the waveform below 30 dB.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tilepass.build.request import Stretch
from tilepass.kokoro.assets import tuned_plan
from tilepass.kokoro.defaults import BUCKETS
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.passes.binding import bind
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
_FOLDED = Choice(rows=8)


def stretches(sizes: Sequence[int], precision: str | None = None) -> list[Stretch]:
    """In int16 only the generator changes: the decoder is a twelfth of its time."""
    for size in sizes if precision == "int16" else ():
        tuned_plan(size, "int16")  # A size that has no plan is refused before any work.
    return [
        Stretch(
            "decoder",
            start=(_TEXT, _PROSODY, _PROSODY_NORMALISED, _PROSODY_STYLE, _PITCH, _STYLE),
            end=(_FEATURES,),
            plans=dict.fromkeys(sizes, Plan(default=_FOLDED)),
        ),
        Stretch(
            "generator",
            start=(_FEATURES, _STYLE, _HARMONICS),
            end=(_SPECTRUM,),
            plans={size: partial(_bound, size, precision) for size in sizes},
        ),
    ]


def _bound(size: int, precision: str | None, bucket: Model) -> Plan:
    """The plans were tuned on the exported generator, which renames its inputs and its output."""
    if precision == "int16":  # Its ranges come from many voices, so they are not measured again.
        return bind(Plan.load(tuned_plan(size, "int16")), Graph(bucket), _EXPORTED)
    nearest = min(BUCKETS, key=lambda stored: abs(stored - size))
    return bind(replace(Plan.load(tuned_plan(nearest)), default=_FOLDED), Graph(bucket))
