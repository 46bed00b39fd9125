"""The source that a module can reach: its own, and that of all that it imports."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# A parser would take half a second over what a build reaches. A test compares this with one.
_IMPORT = re.compile(rb"^ *(?:from|import) (tilepass[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)


@cache
def revision(module: str) -> str:
    """Changes with any file that ``module`` can reach. Installs from git share a version number."""
    return hashlib.sha256(b"".join(_read(name)[0] for name in sorted(reached(module)))).hexdigest()


def reached(module: str) -> set[str]:
    found, pending = set[str](), {module} if _file(module) else set()
    while pending:
        found |= pending
        pending = {imported for name in pending for imported in _read(name)[1]} - found
    return found


@cache
def _read(module: str) -> tuple[bytes, set[str]]:
    """A module's digest, and the modules that it imports."""
    file = _file(module)
    assert file is not None
    text = file.read_bytes()
    digest = hashlib.sha256(text)
    if b"__file__" in text:  # It may read the data beside it.
        for data in sorted(file.parent.rglob("*")):
            if data.is_file() and data.suffix not in (".py", ".pyc"):
                digest.update(data.read_bytes())
    return digest.digest(), set(filter(_file, _imported(text)))


def _imported(text: bytes) -> Iterator[str]:
    for module, names in _IMPORT.findall(text):
        yield module.decode()
        yield from (f"{module.decode()}.{name}" for name in re.findall(r"\w+", names.decode()))


@cache
def _file(module: str) -> Path | None:
    """None for what is not ours, and for the package's own index, which names every verb."""
    if not module.startswith("tilepass."):
        return None
    path = _ROOT.joinpath(*module.split("."))
    return next(
        (one for one in (path.with_suffix(".py"), path / "__init__.py") if one.is_file()), None
    )
