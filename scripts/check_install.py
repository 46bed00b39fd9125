"""Installs the last commit from a wheel and from a git URL, and runs the main jobs with it.

A package is built with the qnn extra, moved, and run where only numpy and onnxruntime are.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from environment import ROOT, python_of, run

_MAKE_VOCODER = """
import numpy as np, onnx
model = onnx.parser.parse_model('''<ir_version: 9, opset_import: ["" : 17]>
vocoder (float[1,32,frames] mel) => (float[1,1,samples] audio) {
    wide = ConvTranspose<strides = [8], pads = [4, 4]>(mel, up)
    bent = LeakyRelu(wide)
    audio = Conv<pads = [3, 3]>(bent, down)
}''')
random = np.random.default_rng(0)
for name, shape in (("up", (32, 32, 16)), ("down", (1, 32, 7))):
    weights = random.normal(0, 0.1, shape).astype("f4")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
onnx.save(model, "vocoder.onnx")
for name, frames in (("usual", 40), ("long", 400)):
    np.savez(name, mel=random.standard_normal((1, 32, frames), "f4"))
"""
_COMPARE = """
import numpy as np, tilepass, onnxruntime
from tilepass.runner import Runner
feeds = dict(np.load("long.npz"))
(expected,) = onnxruntime.InferenceSession("vocoder.onnx").run(None, feeds)
on_cpu, emulated = Runner("moved").run(feeds).outputs["audio"], np.load("out.npz")["audio"]
for place, audio, least in (("CPU", on_cpu, 90), ("emulator", emulated, 40)):
    snr = 20 * np.log10(np.linalg.norm(expected) / (np.linalg.norm(audio - expected) + 1e-12))
    print(f"The moved package keeps {snr:.0f} dB on the {place}.")
    assert audio.shape == expected.shape and snr >= least
"""


def check_package(folder: Path, python: Path, source: str) -> None:
    tilepass = python.with_name("tilepass")
    run(python, "-m", "pip", "install", "--quiet", f"tilepass[qnn] @ {source}", cwd=folder)
    run(python, "-c", _MAKE_VOCODER, cwd=folder)
    building = ("build", "vocoder.onnx", "--inputs", "usual.npz", "--budget", "30")
    run(tilepass, *building, "-o", "package", cwd=folder)
    (folder / "package").rename(folder / "moved")
    shutil.rmtree(folder / "cache")
    running = ("run", "moved", "--inputs", "long.npz", "--on", "emulator")
    run(tilepass, *running, "-o", "out.npz", cwd=folder)
    venv.create(folder / "small", with_pip=True)
    install = (python_of(folder / "small"), "-m", "pip", "install", "--quiet")
    run(*install, "numpy", "onnxruntime", cwd=folder)
    run(*install, "--no-deps", source, cwd=folder)
    run(install[0], "-c", _COMPARE, cwd=folder)


def check(folder: Path, from_wheel: bool) -> None:
    venv.create(folder / "env", with_pip=True)
    python, source = python_of(folder / "env"), f"git+{ROOT.as_uri()}"
    os.environ.pop("PYTHONPATH", None)
    os.environ["TILEPASS_CACHE"] = str(folder / "cache")
    if from_wheel:
        run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", source, cwd=folder)
        source = str(next(folder.glob("tilepass-*.whl")))
    run(python, "-m", "pip", "install", "--quiet", source, cwd=folder)
    tilepass = python.with_name("tilepass")
    run(tilepass, "kokoro", "export", "--tuned", "--buckets", "64", cwd=folder)
    run(tilepass, "rewrite", "models/generator.onnx", "--tile", "16", cwd=folder)
    run(python, "-c", "from tilepass.speech.corpus import read_corpus; read_corpus()", cwd=folder)
    stopped = subprocess.run([tilepass, "estimate", "models/generator.c64.onnx"], cwd=folder)
    if stopped.returncode != 3:
        sys.exit("Without its extra, estimate should have stopped with status 3.")
    if from_wheel:
        check_package(folder, python, Path(source).as_uri())


if __name__ == "__main__":
    for from_wheel in (True, False):
        with TemporaryDirectory() as name:
            check(Path(name), from_wheel)
    print("Both installs work.")
