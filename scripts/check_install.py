"""Installs the last commit, bare, from a wheel and from a git URL, and runs the main job."""

import os
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from environment import ROOT, python_of, run


def check(folder: Path, from_wheel: bool) -> None:
    venv.create(folder / "env", with_pip=True)
    python, source = python_of(folder / "env"), f"git+{ROOT.as_uri()}"
    os.environ["TILEPASS_CACHE"] = str(folder / "cache")
    if from_wheel:
        run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", source, cwd=folder)
        source = str(next(folder.glob("tilepass-*.whl")))
    run(python, "-m", "pip", "install", "--quiet", source, cwd=folder)
    tilepass = python.with_name("tilepass")
    run(tilepass, "kokoro", "export", "--tuned", "--buckets", "64", cwd=folder)
    run(tilepass, "rewrite", "models/generator.onnx", "--tile", "16", cwd=folder)
    run(python, "-c", "from tilepass.kokoro.corpus import read_corpus; read_corpus()", cwd=folder)
    stopped = subprocess.run([tilepass, "estimate", "models/generator.c64.onnx"], cwd=folder)
    if stopped.returncode != 3:
        sys.exit("Without its extra, estimate should have stopped with status 3.")


if __name__ == "__main__":
    for from_wheel in (True, False):
        with TemporaryDirectory() as name:
            check(Path(name), from_wheel)
    print("Both installs work.")
