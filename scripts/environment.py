"""The virtual environment that the README's two commands share. It needs only Python."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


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
    target = f".[{extras}]" if extras else "."
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", target)
    return python
