"""Runs a drop-in where a package would run."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from onnx.helper import get_node_attr_value, make_tensor_value_info, np_dtype_to_tensor_dtype

from tilepass.build.defaults import optional_inputs, without_defaults
from tilepass.build.drop_in.idle import leave_idle, take_out, window_counter, zeros_for
from tilepass.build.drop_in.manifest import Embedded, open_drop_in, stored_file
from tilepass.checks.execute import exposing, repeatable
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.runner import Call, Result, Runner
from tilepass.runner.executors import ModelFile, Place, Run
from tilepass.runner.package import File, Package, Tensor
from tilepass.runner.results import Array, Feeds
from tilepass.runner.runner import Fallback
from tilepass.support import children
from tilepass.support.errors import BadInput
from tilepass.support.files import sha256_file, write_bytes


class DropInRunner(Runner):
    """One session runs the whole file. ``package`` has what its manifest says, and no steps.

    The CPU cannot open a compiled graph. There the file runs without them, and each step takes
    its way for an input that does not fit. In the emulator, and with ``guard``, the host's nodes
    run once more on what the steps gave, so that they can be timed alone.
    """

    def _read(self, path: Path) -> tuple[Path, Package]:
        self.path = path.absolute()
        model, own = open_drop_in(path)
        self.model, self._stored = without_defaults(model, optional_inputs(model))
        self.manifest = own
        optional = {name: Tensor(str(one.dtype), None) for name, one in self._stored.items()}
        return self.path.parent, Package(
            model=own.model,
            model_fingerprint=own.model_fingerprint,
            inputs=own.inputs | optional,
            outputs=own.outputs,
            steps=[],
            stream=None,
            weights=path.name,
            chips={own.chip: own.target},
            versions=own.versions,
            recipe=own.recipe,
            files={path.name: File(path.stat().st_size, sha256_file(path))},
        )

    def _check_files(self, path: Path) -> None:
        """It is one file, and opening it has checked it."""

    def _defaults(self) -> dict[str, Array]:
        return self._stored

    @property
    def _times_host(self) -> bool:
        return self.guards and self.on != "npu"

    def stream(self, feeds: Feeds, host_fallback: Fallback = True) -> Iterator[Result]:
        """One part. What does not fit always runs on the CPU, as it does in an app."""
        start = time.perf_counter()
        made = self.values(feeds, with_ports=False)
        seconds = time.perf_counter() - start
        on_npu, on_host = (0.0, seconds) if self.on == "cpu" else (seconds, 0.0)
        if self._times_host:
            results = self._results(made)
            again = time.perf_counter()
            self._without_graphs()({**self._stored, **feeds, **results})
            on_npu, on_host = again - start, time.perf_counter() - again
        calls = [call for graph in self.manifest.graphs for call in self._calls(graph, made)]
        calls[0] = replace(calls[0], seconds=on_npu)
        outputs = {name: made[name] for name in self.package.outputs}
        yield Result(outputs, [*calls, Call("host", False, on_host)])

    def values(self, feeds: Feeds, with_ports: bool = True) -> dict[str, Array]:
        """The outputs, and for each step what it gave and which way it took.

        On the CPU, ``with_ports`` adds what each graph read, which costs a copy of it.
        """
        given = self._checked(feeds)
        if self.on == "cpu":
            return self._without_graphs(with_ports)(given | self._results(None))
        if self.on == "emulator":
            return self._whole([count(given) for count in self._counters])(given)
        return self._whole()(given)

    def load(self) -> None:
        if self.on == "npu":
            self._whole()
        if self.on == "cpu" or self._times_host:
            self._without_graphs()

    def file(self, name: str) -> Path:
        data = stored_file(self.model.proto, name.removeprefix("data/"))
        if data is None:
            raise BadInput(f"The drop-in {self.path} has no {name}. Build it again.")
        path = self._closing.enter_context(children.workspace()) / Path(name).name
        write_bytes(path, data)
        return path

    def _calls(self, graph: Embedded, made: Feeds) -> Iterator[Call]:
        frames, kept = int(made[graph.value("frames")].item()), self._was_kept(graph, made)
        yield Call(graph.step, True, 0.0, graph.size, frames if kept else 0, graph.estimated_ms)
        if not kept:
            size = graph.size if made[graph.value("fits")] else None
            yield Call(graph.step, False, 0.0, size, frames, fallback=True)

    def _was_kept(self, graph: Embedded, made: Feeds) -> bool:
        return bool(made[graph.value("fits" if self.on == "cpu" else "kept")])

    def _results(self, made: Feeds | None) -> dict[str, Array]:
        """What stands in for the compiled graphs: what the steps ``made``, or else nothing."""
        results = dict(self._taken_out)
        for graph in self.manifest.graphs:
            if made and self._was_kept(graph, made):
                results[graph.value("taken")] = np.array(True)
                for number, name in enumerate(graph.outputs):
                    results[graph.value(f"result{number}")] = made[name]
        return results

    @cached_property
    def _counters(self) -> list[Callable[[Feeds], int]]:
        return [window_counter(self.model, graph) for graph in self.manifest.graphs]

    @cached_property
    def _taken_out(self) -> dict[str, Array]:
        """Zeros for the inputs that the file gains when it loses its graphs."""
        zeros: dict[str, Array] = {}
        for graph in self.manifest.graphs:
            zeros |= zeros_for(self.model, graph.nodes_in(self.model.proto))
            for number in range(len(graph.outputs)):
                zeros[graph.value(f"result{number}")] = zeros[graph.value(f"window_out{number}")]
            zeros[graph.value("taken")] = np.array(False)
        return zeros

    def _exposed(self, with_ports: bool = False) -> Model:
        names = []
        for graph in self.manifest.graphs:
            names += [*map(graph.value, ("frames", "fits", "kept")), *graph.outputs]
            if with_ports:
                names += graph.nodes_in(self.model.proto)[0].input
                names += (graph.value(f"part{number}") for number in range(len(graph.outputs)))
        return exposing(self.model, names)

    def _whole(self, running: Sequence[int] = ()) -> Run:
        """``running`` has, for each step, how many of its windows are run."""

        def file() -> ModelFile:
            model, digests = self._exposed(), [fingerprint(self.model), str(running)]
            for graph, count in zip(self.manifest.graphs, running, strict=False):
                leave_idle(model, graph, count)
            if repeatable(model) is not model:  # Its noise must not come from another run's cache.
                digests.append(uuid.uuid4().hex)
            return self._written(model, self.on, tuple(digests))

        return self._once(f"whole {running}", file)

    def _without_graphs(self, with_ports: bool = False) -> Run:
        def file() -> ModelFile:
            model = self._exposed(with_ports)
            whole = model.proto.graph
            steps = {one.value("kept"): one for one in self.manifest.graphs}
            take_out(model, self._taken_out)
            for node in whole.node:
                if node.op_type == "If" and (graph := steps.get(node.input[0])):
                    node.input[0] = graph.value("taken")
                    for number, end in enumerate(get_node_attr_value(node, "then_branch").node):
                        end.input[0] = graph.value(f"result{number}")
            for name, zeros in self._taken_out.items():
                kind = np_dtype_to_tensor_dtype(zeros.dtype)
                whole.input.append(make_tensor_value_info(name, kind, [None] * zeros.ndim))
            return self._written(model, "cpu")

        return self._once(f"host {with_ports}", file)

    def _once(self, key: str, write: Callable[[], ModelFile]) -> Run:
        """The copy that was written is gone before onnxruntime makes its own."""
        if key not in self._opened:
            file = write()
            children.give_memory_back()
            self._opened[key] = self._executor(file)
        return self._opened[key]

    def _written(self, model: Model, on: Place, digests: tuple[str, ...] = ()) -> ModelFile:
        folder = self._closing.enter_context(children.workspace())
        return ModelFile(
            path=lay_out(Model(model.proto), folder / self.path.name).path,
            at_close=self._closing.callback,
            on=on,
            threads=self.threads,
            digests=digests,
            options=self.manifest.target.options,
        )
