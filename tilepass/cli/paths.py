"""Paths on the command line: a package where a model belongs, the reverse, and default outputs."""

import mmap
import re
from functools import partial
from pathlib import Path
from shlex import quote

from tilepass.support.errors import BadInput
from tilepass.support.files import check_ours

_MANIFEST = "package.json"  # Not imported from the runner, which loads numpy.
_DROP_IN, _NEAR_THE_END = b"\n\x10tilepass.drop-in", 2**22  # Its key, as protobuf writes it.
_PIPER_VOICE = re.compile(r"[a-z]{2,3}_[A-Z]{2}-\w+-(x_low|low|medium|high)")
_BUILT_ALREADY = "It is built already, and run takes it. To see what it holds: tilepass report {}"
_FOR_A_PACKAGE = {
    "estimate": "For its estimated times: tilepass report {}",
    "emulate": "run --on emulator takes it. For the checks of its build: tilepass report {}",
    "verify": "Its build compared it with the original. For those checks: tilepass report {}",
}


def is_package(path: Path) -> bool:
    return (path / _MANIFEST).is_file() or (path.name == _MANIFEST and path.is_file())


def is_drop_in(path: Path) -> bool:
    """Without parsing it: a model's metadata comes last."""
    if not (path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data[:1] == b"\x08" and data.rfind(_DROP_IN, max(len(data) - _NEAR_THE_END, 0)) >= 0


def is_built(path: Path) -> bool:
    return is_package(path) or is_drop_in(path)


def a_model(verb: str, path: Path) -> Path:
    if is_built(path):
        package, kind = quote(str(a_package(path))), "package" if is_package(path) else "drop-in"
        way_out = _FOR_A_PACKAGE.get(verb, _BUILT_ALREADY).format(package)
        raise BadInput(f"{path} is a {kind}, and {verb} takes an ONNX model. {way_out}")
    return path


def a_package(path: Path) -> Path:
    """The package's folder, which its package.json names too; or a drop-in."""
    if is_drop_in(path):
        return path
    if is_package(path):
        return path if path.is_dir() else path.parent
    typed = quote(str(path))
    if Path(f"{path}.json").is_file() or (_PIPER_VOICE.fullmatch(path.name) and not path.exists()):
        raise BadInput(
            f"{path} is a Piper voice, not a package. "
            f"Build one first: tilepass piper build {typed} -o voice"
        )
    if path.suffix.lower() == ".onnx" and path.is_file():
        raise BadInput(
            f"{path} is a model, not a package. To speak, use piper build or kokoro build. "
            f"For any other model: tilepass build {typed} -o package"
        )
    return path


def beside(model: Path, suffix: str) -> Path:
    """The output of a verb that was given no -o. It replaces only an earlier result."""
    output = model.parent / f"{model.stem}.{suffix}.onnx"
    check_ours(output, partial(_is_result, model))
    return output


def _is_result(source: Path, path: Path) -> bool:
    """Most passes leave their mark in a model. The others leave most of its weights alone."""
    from tilepass.model.load import load
    from tilepass.model.padding import Padding
    from tilepass.model.weights import fingerprint, to_array
    from tilepass.passes.marks import marked

    original = load(source)
    try:
        found = load(path)
    except BadInput:
        return False
    if Padding.of(found) or any(marked("", "") in node.name for node in found.proto.graph.node):
        return True
    ours, theirs = (
        {hash(to_array(tensor, model).tobytes()) for tensor in model.proto.graph.initializer}
        for model in (original, found)
    )
    return len(ours & theirs) > len(ours) / 2 or fingerprint(found) == fingerprint(original)
