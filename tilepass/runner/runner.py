"""Runs the steps of a package in order."""

import os
import threading
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self, get_args

import numpy as np

from tilepass.chips import NO_CHIP, binary_for
from tilepass.runner import sessions
from tilepass.runner.executors import Executor, ModelFile, Place, Run, in_process
from tilepass.runner.package import SPARE_OUTPUT, HostStep, NpuStep, Package, StaticGraph, Tensor
from tilepass.runner.reading import check_files, read_package
from tilepass.runner.results import Array, Call, Feeds, Result
from tilepass.runner.windows import Window, count_frames, fits, windows
from tilepass.stored.unguarded import inputs_in_range
from tilepass.support.errors import BadInput

_OPENING = threading.Lock()
Fallback = bool | Container[str]  # For every step, or for those named.


class Runner:
    """A package, with its NPU steps run ``on`` the CPU, the emulator or the NPU.

    ``chip`` is a folder of the package: the first, unless it is to run on a real NPU, where a
    package for several needs the choice made. ``threads`` is for what runs on the CPU.
    ``executor`` opens each model. A window that leaves the NPU's range runs again in float. With
    ``guard`` that holds on the CPU too, which then runs the graphs as they were compiled.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        on: Place = "cpu",
        chip: str | None = None,
        threads: int | None = None,
        executor: Executor = in_process,
        guard: bool = False,
    ) -> None:
        if on not in get_args(Place):
            raise BadInput(f"Cannot run on {on!r}. Choose from: {', '.join(get_args(Place))}.")
        self.on, self.threads = on, threads
        self.folder, self.package = self._read(Path(path))
        self.chip = self._choose(chip)
        self.guards = self.chip is not None and (guard or on != "cpu")
        self._is_shared = self.chip is not None and self.package.has_shared_binary(self.chip)
        # Shared weights crash the emulator, which compiles each graph instead.
        self.uses_binary = on == "npu" or (on == "emulator" and not self._is_shared)
        self._check_files(Path(path))
        if on != "cpu":
            sessions.check_place(real=on == "npu")
        self._executor, self._closing = executor, ExitStack()
        self._opened: dict[str, Run] = {}
        self._graphs: dict[str, Run] = {}

    def _read(self, path: Path) -> tuple[Path, Package]:
        """The folder that file names start from, and the manifest."""
        return path.absolute(), read_package(path)

    def _check_files(self, path: Path) -> None:
        check_files(path, self.package, self.chip if self.uses_binary else "npu")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees every model now. A later run opens them again."""
        while self._graphs:
            self._graphs.popitem()  # The last first: a binary's graphs lean on the first one.
        self._opened.clear()
        self._closing.close()

    def run(self, feeds: Feeds, host_fallback: Fallback = True) -> Result:
        """The model's outputs, whole."""
        parts = list(self.stream(feeds, host_fallback))
        axes = self.package.stream.axes if self.package.stream else {}
        return _joined(parts, axes, parts[0])

    def stream(self, feeds: Feeds, host_fallback: Fallback = True) -> Iterator[Result]:
        """The outputs part by part, each as soon as its window has run.

        An output that ``package.stream.axes`` does not name comes whole, with the first part.
        Without ``host_fallback``, a step whose input is past its largest size raises TooLong.
        """
        values, calls = self._checked(feeds), list[Call]()
        stream, steps, pinned = self.package.stream, self.package.steps, self.package.pinned
        if pinned and not pinned.takes(values):
            outputs, seconds = _timed(self._float(pinned.original), values)
            yield Result(outputs, [Call(self.package.model, False, seconds, fallback=True)])
            return
        for index, step in enumerate(steps):
            if stream and isinstance(step, NpuStep) and step.name == stream.step:
                wanted = list(self.package.outputs)
                for window, part in self._parts(step, values, host_fallback, bool(stream.trim)):
                    made, calls = values | part.outputs, calls + part.calls
                    for later in steps[index + 1 :]:
                        result = self.run_step(later, made, host_fallback)
                        made, calls = made | result.outputs, calls + result.calls
                    if stream.trim and window:
                        whole = {f"window_out{n}": made[name] for n, name in enumerate(stream.axes)}
                        made |= self._host(stream.trim)(whole | window.as_feeds())
                    yield Result({name: made[name] for name in wanted}, calls)
                    wanted, calls = list(stream.axes), []
                return
            result = self.run_step(step, values, host_fallback)
            values, calls = values | result.outputs, calls + result.calls
        yield Result({name: values[name] for name in self.package.outputs}, calls)

    def run_step(
        self, step: HostStep | NpuStep, values: Feeds, host_fallback: Fallback = True
    ) -> Result:
        """One step alone. An output without time, such as a cache, is the last window's."""
        if isinstance(step, NpuStep):
            parts = [part for _, part in self._parts(step, values, host_fallback)]
            axes = {name: one.length.axis for name, one in step.outputs.items() if one.length}
            return _joined(parts, axes, parts[-1])
        outputs, seconds = _timed(self._host(step.model, step.optimize), values)
        return Result(outputs, [Call(step.name, False, seconds)])

    def stream_step(self, step: NpuStep, values: Feeds) -> Iterator[Result]:
        """One NPU step alone, window by window."""
        return (part for _, part in self._parts(step, values, host_fallback=True))

    def _parts(
        self, step: NpuStep, values: Feeds, host_fallback: Fallback, with_overlap: bool = False
    ) -> Iterator[tuple[Window | None, Result]]:
        """An NPU step window by window, or else whole on the host."""
        _check_tensors(step.inputs, values, f"step {step.name!r}")
        inputs = {name: np.asarray(values[name], order="C") for name in step.inputs}
        frames = count_frames(step, inputs)
        may = host_fallback if isinstance(host_fallback, bool) else step.name in host_fallback
        if step.host_model and not fits(step, frames) and (may or frames < step.shortest):
            outputs, seconds = _timed(self._float(step.host_model), inputs)
            yield (
                None,
                Result(outputs, [Call(step.name, False, seconds, frames=frames, fallback=True)]),
            )
            return
        spare: Array = np.zeros(())  # What the windows so far have above the noise.
        for window in windows(step, frames):
            result, spare = self._run_window(step, window, inputs, spare, with_overlap)
            yield window, result

    def _run_window(
        self,
        step: NpuStep,
        window: Window,
        inputs: dict[str, Array],
        spare: Array,
        with_overlap: bool,
    ) -> tuple[Result, Array]:
        graph, kept = window.graph, window.last - window.first
        bounds = (window.with_overlap() if with_overlap else window).as_feeds()
        padded, padding = _timed(self._host(graph.pad), inputs | bounds)
        static, seconds = _timed(self._npu(step, graph), padded)
        outputs, trimming = _timed(self._host(step.trim), static | bounds)
        verdict, guarding = _timed(self._guard(step, graph), padded | static | outputs | bounds)
        estimate = graph.estimated_ms.get(self.chip or "")
        on_npu = Call(step.name, True, seconds, graph.size, kept, estimate)
        on_host = Call(step.name, False, padding + trimming + guarding)
        if np.all((total := spare + verdict[SPARE_OUTPUT]) >= 0):
            return Result(outputs, [on_npu, on_host]), total
        static, seconds = _timed(self._float(graph.float_model), padded)
        outputs, trimming = _timed(self._host(step.trim), static | bounds)
        in_float = Call(step.name, False, seconds + trimming, graph.size, kept, fallback=True)
        return Result(outputs, [replace(on_npu, frames=0), on_host, in_float]), spare

    def load(self) -> None:
        """Open every model now. Otherwise each opens when it is first needed.

        The float graphs that only a window out of range needs stay closed.
        """
        for step in self.package.steps:
            if isinstance(step, HostStep):
                self._host(step.model, step.optimize)
                continue
            self._host(step.trim)
            for graph in step.graphs:
                self._host(graph.pad)
                self._npu(step, graph)
                self._guard(step, graph)

    def file(self, name: str) -> Path:
        """The path of a file whose checksum was verified, such as ``data/voices.npz``."""
        if name not in self.package.files:
            raise BadInput(f"The package {self.folder} has no {name}. Build it again.")
        return self.folder / name

    def _open_npu(self, step: NpuStep, graph: StaticGraph) -> Run:
        name = graph.shipped if self.guards else graph.float_model
        weights = self.package.weights
        if self.chip and self.uses_binary:
            name, weights = graph.compiled[self.chip], self.package.chips[self.chip].binary
        model = ModelFile(
            path=self.folder / name,
            at_close=self._closing.callback,
            on=self.on,
            threads=self.threads,
            step=step,
            graph=graph,
            digests=(self.package.files[name].sha256, self.package.files[weights].sha256),
            options=self.package.chips[self.chip].options if self.chip else {},
            shared=self.uses_binary and self._is_shared,
        )
        return self._executor(model)

    def _host(self, name: str, optimize: bool = True) -> Run:
        if name not in self._opened:
            model = ModelFile(
                path=self.folder / name,
                at_close=self._closing.callback,
                threads=self.threads,
                optimize=optimize,
            )
            self._opened[name] = self._executor(model)
        return self._opened[name]

    def _npu(self, step: NpuStep, graph: StaticGraph) -> Run:
        if graph.shipped not in self._graphs:
            wanted = [(step, graph)]
            if self.uses_binary and self._is_shared:
                wanted = [(one, each) for one in self.package.npu_steps for each in one.graphs]
            # The provider parks a binary's unopened graphs in one list for the whole process,
            # where they would outlive this runner or meet another package's.
            with _OPENING:
                self._graphs |= {each.shipped: self._open_npu(one, each) for one, each in wanted}
        return self._graphs[graph.shipped]

    def _guard(self, step: NpuStep, graph: StaticGraph) -> Run:
        if not self.guards:
            return lambda _: {SPARE_OUTPUT: np.zeros(())}
        if graph.guard:
            return self._host(graph.guard)
        if (key := f"{graph.shipped} guard") not in self._opened:
            holds = inputs_in_range(self.folder, step, graph)
            self._opened[key] = lambda feeds: {
                SPARE_OUTPUT: np.array(0 if holds(feeds) else -np.inf)
            }
        return self._opened[key]

    def _float(self, name: str) -> Run:
        if not (self.folder / name).is_file():
            raise BadInput(
                "The NPU's graphs cannot hold this input, so it must run in float, and "
                f"{self.folder} was copied without npu/. Copy that folder too."
            )
        return self._host(name)

    def _choose(self, chip: str | None) -> str | None:
        chips = list(self.package.chips)
        if not chips:
            if self.on == "cpu" and (chip or NO_CHIP).lower() == NO_CHIP:
                return None
            raise BadInput(
                "This package was built with --chip none, so it runs only on the CPU. Use --on "
                "cpu and no --chip, or build it again for a chip."
            )
        if chip is None and self.on == "npu" and len(chips) > 1:
            raise BadInput(f"This package is for {', '.join(chips)}. Name this one with --chip.")
        found = chips[0] if chip is None else binary_for(chip, chips)
        if found is None:
            raise BadInput(
                f"This package has no binary for {chip}, only for {', '.join(chips)}. "
                f"Choose one of those, or build again with --chip {chip}."
            )
        return found

    def _checked(self, feeds: Feeds) -> dict[str, Array]:
        inputs = self.package.inputs
        if unknown := [name for name in feeds if name not in inputs]:
            raise BadInput(
                f"The package has no input {unknown[0]!r}. Its inputs are: {', '.join(inputs)}."
            )
        values = self._defaults() | {name: np.asarray(array) for name, array in feeds.items()}
        _check_tensors(inputs, values, "the package")
        return values

    def _defaults(self) -> dict[str, Array]:
        return self._host(self.package.defaults)({}) if self.package.defaults else {}


def _check_tensors(tensors: Mapping[str, Tensor], values: Feeds, taker: str) -> None:
    for name, tensor in tensors.items():
        if name not in values:
            raise BadInput(f"There is no array for {name!r}; {taker} takes: {', '.join(tensors)}.")
        array, shape = values[name], tensor.shape
        if array.dtype != tensor.dtype and not (
            tensor.dtype == "object" and array.dtype.kind == "U"
        ):
            raise BadInput(
                f"{name!r} is {array.dtype}, but {taker} takes {tensor.dtype}. "
                "Convert it with astype."
            )
        if shape is not None and not (
            len(shape) == array.ndim
            and all(dim in (None, size) for dim, size in zip(shape, array.shape, strict=True))
        ):
            wanted = ", ".join("any" if dim is None else str(dim) for dim in shape)
            raise BadInput(
                f"{name!r} has the shape {list(array.shape)}, but {taker} takes [{wanted}]."
            )


def _timed(run: Run, values: Feeds) -> tuple[dict[str, Array], float]:
    start = time.perf_counter()
    return run(values), time.perf_counter() - start


def _joined(parts: Sequence[Result], axes: Mapping[str, int], rest: Result) -> Result:
    """``rest`` gives the outputs that ``axes`` does not name."""
    outputs = dict(rest.outputs)
    if len(parts) > 1:
        for name, axis in axes.items():
            outputs[name] = np.concatenate([part.outputs[name] for part in parts], axis)
    return Result(outputs, [call for part in parts for call in part.calls])
