"""An integer plan for another bucket of the same model, with no compiler."""

from dataclasses import replace

from tilepass.checks.execute import CannotRun
from tilepass.checks.sources import Inputs
from tilepass.model.load import ModelSource, load
from tilepass.model.weights import fingerprint
from tilepass.passes.ops.table import Refusal
from tilepass.passes.plan import Plan
from tilepass.passes.quantise.prepare import prepare
from tilepass.passes.through.fold import is_window
from tilepass.support.errors import BadInput
from tilepass.tuning.integers.calibration import calibrate
from tilepass.tuning.integers.samples import read_samples


def carry_over(plan: Plan, bucket: ModelSource, inputs: Inputs) -> Plan:
    """Each Conv keeps its kind of weights, and all of ``inputs`` calibrate. Nothing is checked."""
    if plan.integers is None or plan.fold_convs is None:
        raise BadInput(f"The plan for {plan.model} is not in integers, so it cannot carry over.")
    model = load(bucket)
    samples = read_samples(inputs, model, halve=False)
    try:
        graph = prepare(model)
        _, scales = calibrate(graph, plan.fold_convs, samples)
    except (Refusal, CannotRun) as error:
        raise BadInput(f"{model.name} cannot be quantised: {error}.") from error
    kinds = {_stem(name): kind for name, kind in plan.integers.weights.items()}
    convs = (node.output for node in graph.nodes if is_window(node))
    weights = {name: kinds[_stem(name)] for name in convs if _stem(name) in kinds}
    integers = replace(scales, weights=weights)
    return replace(plan, model=model.name, fingerprint=fingerprint(model), integers=integers)


def _stem(name: str) -> str:
    """A bucket renames a Conv's output at the sizes where it must fit or mask it."""
    return name.removesuffix("/natural").removesuffix("/unmasked")
