"""``tilepass run``."""

import io
import weakref
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from tilepass.build.drop_in.runner import DropInRunner
from tilepass.checks.feeds import FeedSource, read_npz
from tilepass.model.dims import required_inputs
from tilepass.model.load import load
from tilepass.runner import Call, Result, Runner
from tilepass.runner.executors import Executor, ModelFile, Place, Run, in_process
from tilepass.runner.package import MANIFEST
from tilepass.runner.results import Array, Feeds
from tilepass.runner.sessions import SEEDS, on_hexagon, set_seed
from tilepass.support import children
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.files import StrPath, check_destination, check_suffix, write_bytes
from tilepass.support.limits import EMULATE_SECONDS
from tilepass.targets.htp.emulator import emulate, emulation_slot

_held: dict[Path, Run] = {}  # In a child, its one open graph.


@dataclass(frozen=True, kw_only=True)
class RunSummary(Document):
    """Seconds are this computer's. ``estimated_npu_ms`` is the simulator's, on ``timed_on``."""

    FORMAT = "tilepass.run"

    package: str
    on: Place
    chip: str | None
    output: str | None = None
    shapes: dict[str, list[int]]
    host_seconds: float
    npu_seconds: float
    estimated_npu_ms: float | None
    timed_on: str | None
    float_windows: int = 0
    calls: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Ran:
    outputs: dict[str, Array]
    summary: RunSummary


def isolated() -> Executor:
    """An executor that emulates each window in a child process: cached, silent, and stopped by
    Ctrl-C. Whatever is not emulated runs in this process.
    """
    child = children.Child()  # It holds a drop-in's session, whose host may draw random numbers.

    def execute(model: ModelFile) -> Run:
        if model.on != "emulator":
            return in_process(model)
        if model.graph is not None:
            return partial(_window, model)
        model.at_close(child.close)
        run = partial(_drop_in, child, model)
        weakref.finalize(run, child.close)
        return run

    return execute


def open_runner(
    package: StrPath,
    on: Place = "cpu",
    chip: str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    guard: bool = False,
) -> Runner:
    """A ``Runner`` of a package or a drop-in. ``chip`` may be a marketing name."""
    kind = DropInRunner if Path(package).is_file() else Runner
    return kind(package, on, chip, threads, executor or isolated(), guard)


def run(
    package: StrPath,
    inputs: FeedSource,
    *,
    output: StrPath | None = None,
    on: Place = "cpu",
    chip: str | None = None,
    seed: int | None = None,
) -> Ran:
    """Run a package once, and write its outputs to an ``.npz`` if ``output`` is given.

    With a ``seed``, the model's random ops draw the same numbers at each run.
    """
    if seed is not None:
        set_seed(seed)
    if output is not None:
        _check_archive_name(output)
    with open_runner(package, on, chip) as runner:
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
        timed_on=runner.package.chips[runner.chip].timed_on if runner.chip else None,
        float_windows=result.float_windows,
        calls=result.calls,
    )
    return Ran(result.outputs, summary)


def _check_archive_name(output: StrPath) -> None:
    if Path(output).suffix.lower() in (".wav", ".wave"):
        raise BadInput(
            f"run writes arrays, and knows no sample rate for {output}. Give -o a name that ends "
            "in .npz. For a voice's package, tilepass speak writes a WAV."
        )
    check_suffix(output, ".npz")


def _window(model: ModelFile, feeds: Feeds) -> dict[str, Array]:
    graph = load(model.path, compiled=True)
    taken = {name: feeds[name] for name in required_inputs(graph.proto) if name in feeds}
    return emulate(graph, [taken], EMULATE_SECONDS, model.options)[0]


def _drop_in(child: children.Child, model: ModelFile, feeds: Feeds) -> dict[str, Array]:
    name = model.path.name

    def in_child() -> dict[str, Array]:
        job = (_emulate, model.path, model.options, SEEDS[-1:], feeds)
        with children.workspace() as folder:
            try:
                return child.call(*job, folder=folder, seconds=EMULATE_SECONDS)
            except children.ChildFailed as error:
                raise OutsideFailure(f"Cannot emulate {name}: {error}") from error

    return emulation_slot(model.digests, model.options, feeds).get(f"Emulating {name}", in_child)


def _emulate(
    path: Path, options: Mapping[str, str], seeds: list[int], feeds: Feeds
) -> dict[str, Array]:
    if path not in _held:
        _held.clear()
        for seed in seeds:
            set_seed(seed)
        _held[path] = on_hexagon(path, options, real=False, with_host=True)
    return _held[path](feeds)


def _as_npz(result: Result) -> bytes:
    """``np.savez`` cannot take an array that is named "file"."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in result.outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()
