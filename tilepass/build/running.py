"""``tilepass run``."""

import io
import weakref
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tilepass.checks.feeds import FeedSource, read_npz
from tilepass.chips import find_chip
from tilepass.runner import Call, Result, Runner
from tilepass.runner.package import MANIFEST, NpuStep, StaticGraph
from tilepass.runner.results import Array, Feeds
from tilepass.runner.runner import Place, Run
from tilepass.runner.sessions import on_hexagon
from tilepass.stages import feeds_key, stage
from tilepass.support import children
from tilepass.support.documents import Document
from tilepass.support.errors import OutsideFailure
from tilepass.support.files import StrPath, check_destination, write_bytes
from tilepass.support.limits import EMULATE_SECONDS
from tilepass.targets.htp.compiler import compiler_version

_held: dict[Path, Run] = {}  # In a child, its one open graph.


@dataclass(frozen=True, kw_only=True)
class RunSummary(Document):
    """Seconds are this computer's. ``estimated_npu_ms`` is the simulator's, on ``timed_on``."""

    FORMAT = "tilepass.run"

    package: str
    on: Place
    chip: str
    output: str | None = None
    shapes: dict[str, list[int]]
    host_seconds: float
    npu_seconds: float
    estimated_npu_ms: float | None
    timed_on: str
    calls: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Ran:
    outputs: dict[str, Array]
    summary: RunSummary


class PatientRunner(Runner):
    """Emulates each window in a child process: cached, silent, and stopped by Ctrl-C.

    A step's child holds the graph that it ran last, since a compile can take longer than a run.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._children = {step.name: children.Child() for step in self.package.npu_steps}
        for child in self._children.values():
            weakref.finalize(self, child.close)

    def close(self) -> None:
        """Frees the emulator's memory now. A later run starts it again."""
        for child in self._children.values():
            child.close()

    def open_npu(self, step: NpuStep, graph: StaticGraph) -> Run:
        if self.on != "emulator":
            return super().open_npu(step, graph)
        name = graph.compiled[self.chip] if self.uses_binary else graph.shipped
        weights = self.package.chips[self.chip].binary if self.uses_binary else self.package.weights
        digests = [self.package.files[one].sha256 for one in (name, weights)]
        return partial(self._emulated, self._children[step.name], name, digests)

    def _emulated(
        self, child: children.Child, name: str, digests: list[str], feeds: Feeds
    ) -> dict[str, Array]:
        options = self.package.chips[self.chip].options

        def emulate() -> dict[str, Array]:
            job = (_emulate, self.folder / name, options, feeds)
            with children.workspace() as folder:
                try:
                    return child.call(*job, folder=folder, seconds=EMULATE_SECONDS)
                except children.ChildFailed as error:
                    raise OutsideFailure(f"Cannot emulate {name}: {error}") from error

        key = ("window", digests, options, compiler_version(), feeds_key(feeds))
        return stage(f"Emulating a window of {name}", key, dict[str, Array], emulate)


def open_runner(
    package: StrPath, on: Place = "cpu", chip: str | None = None, threads: int | None = None
) -> Runner:
    """A ``Runner`` for a command line. ``chip`` may be a marketing name."""
    return PatientRunner(package, on, None if chip is None else find_chip(chip).name, threads)


def run(
    package: StrPath,
    inputs: FeedSource,
    *,
    output: StrPath | None = None,
    on: Place = "cpu",
    chip: str | None = None,
) -> Ran:
    """Run a package once, and write its outputs to an ``.npz`` if ``output`` is given."""
    runner = open_runner(package, on, chip)
    if output is not None:
        own = [runner.folder / name for name in (MANIFEST, *runner.package.files)]
        check_destination(output, own if isinstance(inputs, Mapping) else [inputs, *own])
    result = runner.run(inputs if isinstance(inputs, Mapping) else read_npz(inputs))
    if output is not None:
        write_bytes(output, _as_npz(result))
    summary = RunSummary(
        package=str(package),
        on=on,
        chip=runner.chip,
        output=None if output is None else str(output),
        shapes={name: list(array.shape) for name, array in result.outputs.items()},
        host_seconds=result.host_seconds,
        npu_seconds=result.npu_seconds,
        estimated_npu_ms=result.estimated_npu_ms,
        timed_on=runner.package.chips[runner.chip].timed_on,
        calls=result.calls,
    )
    return Ran(result.outputs, summary)


def _emulate(path: Path, options: Mapping[str, str], feeds: Feeds) -> dict[str, Array]:
    if path not in _held:
        _held.clear()
        _held[path] = on_hexagon(path, options, real=False, shared=False)
    return _held[path](feeds)


def _as_npz(result: Result) -> bytes:
    """``np.savez`` cannot take an array that is named "file"."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in result.outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()
