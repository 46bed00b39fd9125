"""Opening a package's folder, and refusing one that is not whole."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from tilepass.runner.decoding import decode
from tilepass.runner.package import FORMAT, MANIFEST, VERSION, NpuStep, Package
from tilepass.support.errors import BadInput

_AGAIN = "Copy or build the package again."


def read_package(folder: Path) -> Package:
    """What package.json says. The files that it lists are not read."""
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(
            f"{folder} is not a package: cannot read {MANIFEST} in it ({error.strerror}). "
            "Give the folder that tilepass build wrote."
        ) from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is damaged: it is not valid JSON ({error}). {_AGAIN}") from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise BadInput(f"{path} is not a {FORMAT}. Give the folder that tilepass build wrote.")
    try:
        if (version := decode(fields.get("version"), int, "$.version")) > VERSION:
            raise BadInput(
                f"{path} is {FORMAT} version {version}, and this tilepass reads up to "
                f"version {VERSION}. Upgrade tilepass."
            )
        package: Package = decode(fields, Package)
    except ValueError as error:
        raise BadInput(f"{path} is damaged: {error}. {_AGAIN}") from error
    for name in (*package.paths(), *package.files):
        _check_inside(folder, name)
    for fault in _faults(package):
        raise BadInput(f"{path} is damaged: {fault}. {_AGAIN}")
    return package


def check_files(folder: Path, package: Package, needed: str | None) -> None:
    """Of npu/ and the chips' folders, all but ``needed`` may have been left out of a copy."""
    optional = {"npu", *package.chips} - {needed}
    for name, expected in package.files.items():
        path, top = folder / name, name.partition("/")[0]
        if top in optional and not (folder / top).exists():
            continue
        if not path.is_file():
            raise BadInput(f"{path} is missing. {_AGAIN}")
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected.sha256:
                raise BadInput(
                    f"{path} is damaged: its {path.stat().st_size:,} bytes are not the "
                    f"{expected.bytes:,} that were built and checked. {_AGAIN}"
                )


def _check_inside(folder: Path, name: str) -> None:
    spelled = PureWindowsPath(name)  # Knows both kinds of separator and root.
    if "\0" in name or spelled.anchor or ".." in spelled.parts:
        raise BadInput(f"{folder / MANIFEST} names {name!r}, outside the package. {_AGAIN}")
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise BadInput(
            f"{folder / name} is a link that leads outside the package. "
            "Copy the package with its links followed, as cp -rL does."
        )


def _faults(package: Package) -> Iterator[str]:
    if not package.npu_steps:
        yield "it has no NPU step"
    if package.stream and package.stream.step not in [step.name for step in package.npu_steps]:
        yield "its stream starts at no NPU step"
    yield from (f"{name} has no checksum" for name in package.paths() if name not in package.files)
    for step in package.npu_steps:
        yield from (f"step {step.name!r} {fault}" for fault in _step_faults(step, package))


def _step_faults(step: NpuStep, package: Package) -> Iterator[str]:
    sizes = [graph.size for graph in step.graphs]
    if not sizes or sizes != sorted(sizes) or sizes[0] < 1:
        yield "has no rising list of sizes"
    elif step.overlap:
        left, right = step.overlap.left, step.overlap.right
        if min(left, right) < 0 or left + right >= sizes[-1]:
            yield "has an overlap that does not fit its window"
    if any(graph.compiled.keys() != package.chips.keys() for graph in step.graphs):
        yield "does not have a graph for each chip"
    for name, tensor in (step.inputs | step.outputs).items():
        for time in tensor.time_axes:
            has_axis = 0 <= time.axis < len(tensor.shape or ())
            if not has_axis or min(time.length.scale, time.length.divisor) < 1:
                yield f"gives {name!r} an impossible length"
