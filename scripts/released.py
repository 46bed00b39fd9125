"""Release 0.1.0, from git's history."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
REVISION = "bcfe61d"


def check_out(revision: str, folder: Path) -> Path:
    archive = folder / "source.zip"
    subprocess.run(["git", "archive", "-o", archive, revision], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder / "source")
    return folder / "source"


def built_by(source: Path, *arguments: str | Path) -> dict[str, Any]:
    """A build's summary: with the code in ``source``, this Python's libraries, and no cache."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tilepass", *arguments, "-o", "out", "--json"]
        environment = os.environ | {"PYTHONPATH": str(source), "TILEPASS_CACHE": f"{folder}/cache"}
        return json.loads(subprocess.check_output(command, cwd=folder, env=environment))
