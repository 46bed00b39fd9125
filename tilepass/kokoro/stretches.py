"""The two stretches of Kokoro that a package runs on the NPU, and their stored plans.

All that leads to F0 stays on the host in fp32. The harmonic source turns F0 into a phase, so
merely rounding ALBERT's output to fp16 takes the waveform below 30 dB.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from tilepass.build.request import Stretch
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.store import tuned_plan
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Region, analyse
from tilepass.passes.decide import decide
from tilepass.passes.plan import Choice, Plan
from tilepass.support.errors import BadInput

_TEXT = "/encoder/MatMul_1_output_0"
_PROSODY = "/encoder/Transpose_2_output_0"  # The N blocks, which predict energy, start here.
_PROSODY_NORMALISED = "/encoder/F0.0/norm1/Div_1_output_0"  # They share it with the F0 blocks.
_PROSODY_STYLE = "/encoder/Slice_output_0"
_PITCH = "/decoder/decoder/F0_conv/Conv_output_0"
_STYLE = "/decoder/Slice_output_0"
_FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"
_HARMONICS = "/decoder/decoder/generator/Concat_3_output_0"
_SPECTRUM = "/decoder/decoder/generator/conv_post/Conv_output_0"
_FOLDED = Choice(rows=8)


def stretches(sizes: Sequence[int], precision: str | None = None) -> list[Stretch]:
    if precision == "int16":
        raise BadInput("Kokoro's package has stored plans for fp16 only. Leave out --precision.")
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
            plans={size: partial(_plan_for, stored=_nearest_plan(size).choices) for size in sizes},
        ),
    ]


def _nearest_plan(size: int) -> Plan:
    return Plan.load(tuned_plan(min(BUCKETS, key=lambda stored: abs(stored - size))))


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
