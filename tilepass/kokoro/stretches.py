"""Gives Kokoro's stored plans to the piece they were made for. The partitioner does the rest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tilepass.build.request import Stretch
from tilepass.kokoro.assets import tuned_plan
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.pieces import PIECES
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.passes.binding import bind
from tilepass.passes.plan import Choice, Plan

# The generator as it is exported, on which the plans were tuned, renames its inputs and its output.
_INPUTS, _OUTPUTS = PIECES["generator"]
_EXPORTED = {port.name: value for value, port in (_INPUTS | _OUTPUTS).items()}
_FOLDED = Choice(rows=8)


def stretches(
    sizes: Sequence[int], precision: str | None = None, with_others: bool = True
) -> list[Stretch]:
    """The decoder is whatever makes the generator's features. It is small, and stays in fp16."""
    for size in sizes if precision == "int16" else ():
        tuned_plan(size, "int16")  # A size that has no plan is refused before any work.
    return [
        Stretch(
            "decoder",
            end=(_EXPORTED["features"],),
            plans=dict.fromkeys(sizes, Plan(default=_FOLDED)),
            with_others=with_others,
        ),
        Stretch(
            "generator",
            start=tuple(_INPUTS),
            end=tuple(_OUTPUTS),
            plans={size: partial(_bound, size, precision) for size in sizes},
        ),
    ]


def _bound(size: int, precision: str | None, bucket: Model) -> Plan:
    if precision == "int16":  # Its ranges come from many voices, so they are not measured again.
        return bind(Plan.load(tuned_plan(size, "int16")), Graph(bucket), _EXPORTED)
    nearest = min(BUCKETS, key=lambda stored: abs(stored - size))
    return bind(replace(Plan.load(tuned_plan(nearest)), default=_FOLDED), Graph(bucket))
