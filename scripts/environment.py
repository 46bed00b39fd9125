"""The virtual environment that the README's two commands share. It needs only Python."""

import os
import runpy
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PARTS_OF_DEV = ("hub", "qnn", "speech", "html", "tools")
_NEEDED_BY = {"qnn": "Qualcomm's compiler, which estimate, emulate, tune and build need"}


def python_of(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    """A command that fails ends the script with its status."""
    if status := subprocess.run([str(word) for word in command], cwd=cwd).returncode:
        sys.exit(status)


def prepare(extras: str) -> Path:
    """Install tilepass and ``extras`` into .venv, and give that environment's Python."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("tilepass needs Python 3.11 or later.")
    python = python_of(ROOT / ".venv")
    if not python.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    print("Installing into .venv", file=sys.stderr)
    install(python, extras)
    return python


def lacking_here() -> dict[str, str]:
    """The extras that have no wheel for this computer, each with the reason."""
    wheels = runpy.run_path(str(ROOT / "tilepass/support/wheels.py"))
    if reason := wheels["unsupported"]():
        sys.exit(reason)
    return wheels["lacking"]()


def install(python: Path, extras: str, *flags: str) -> None:
    """Leaves out what has no wheel here. A marker cannot: none tells the version of glibc."""
    lacking = lacking_here()
    for extra, reason in lacking.items():
        print(f"Left out: {_NEEDED_BY[extra]}. {reason}", file=sys.stderr)
    if "qnn" in lacking:
        parts = PARTS_OF_DEV if extras == "dev" else extras.split(",")
        extras = ",".join(part for part in parts if part != "qnn")
    pip = (python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    run(*pip, *flags, "-e", f".[{extras}]" if extras else ".")
