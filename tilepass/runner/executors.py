"""How a runner opens its models. An executor of your own can run them elsewhere, or watch them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tilepass.runner import sessions
from tilepass.runner.package import NpuStep, StaticGraph
from tilepass.runner.results import Array, Feeds

Place = Literal["cpu", "emulator", "npu"]
Run = Callable[[Feeds], dict[str, Array]]


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    """One model of a package, and how to open it. Only an NPU's graph has ``step`` and ``graph``.

    ``digests`` are the checksums of that graph and of its weights, ``options`` are the QNN
    provider's, and ``shared`` says that its binary holds other graphs too. ``at_close`` takes a
    function that the runner is to call when it closes.
    """

    path: Path
    at_close: Callable[[Callable[[], None]], object]
    on: Place = "cpu"
    threads: int | None = None
    optimize: bool = True
    step: NpuStep | None = None
    graph: StaticGraph | None = None
    digests: tuple[str, ...] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    shared: bool = False


Executor = Callable[[ModelFile], Run]


def in_process(model: ModelFile) -> Run:
    """The default executor: an onnxruntime session in this process."""
    if model.on == "cpu":
        return sessions.on_cpu(model.path, model.threads, model.optimize)
    real, with_host = model.on == "npu", model.graph is None
    return sessions.on_hexagon(
        model.path, model.options, real, model.shared, with_host, model.threads
    )
