"""Builds examples/cpp against conda-forge's onnxruntime, and compares it with `tilepass run`.

Needs a C++ compiler, and micromamba unless --prefix has onnxruntime, nlohmann_json and CMake.
"""

import argparse
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from environment import ROOT, run

from tilepass.checks.compare import snr_db
from tilepass.runner import Runner

MIN_SNR_DB = 100.0  # The two sides have different builds of onnxruntime.
_WAV_HEADER = 44


def compile_example(prefix: Path, folder: Path) -> Path:
    if not prefix.exists():
        if not shutil.which("micromamba"):
            sys.exit("Install micromamba, or give --prefix.")
        packages = ("onnxruntime-cpp=*=*cpu", "nlohmann_json", "cmake", "make")
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
    cmake = shutil.which("cmake", path=prefix / "bin") or "cmake"
    # conda's onnxruntime needs conda's C++ library, which may be newer than the system's.
    linking = f"-L{prefix / 'lib'} -Wl,-rpath,{prefix / 'lib'}"
    settings = (f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_EXE_LINKER_FLAGS={linking}")
    run(cmake, "-S", ROOT / "examples/cpp", "-B", folder, *settings)
    run(cmake, "--build", folder)
    return folder / "run_package"


def compare(program: Path, package: Path, feeds: Path, on: str, folder: Path) -> float:
    arguments = []
    with np.load(feeds) as arrays:
        for number, name in enumerate(arrays.files):
            np.save(folder / f"{number}.npy", np.asarray(arrays[name], order="C"))
            arguments.append(f"{name}={folder / f'{number}.npy'}")
    if on == "emulator":
        import onnxruntime_qnn as qnn

        runner = Runner(package, "emulator")
        if not runner.uses_binary:
            sys.exit("The emulator cannot load a binary of several graphs. Build with one size.")
        arguments += ["--qnn", runner.chip, qnn.get_library_path(), qnn.get_qnn_htp_path()]
    run(program, package, folder / "out.wav", "22050", *arguments)
    tilepass = (sys.executable, "-m", "tilepass", "run", package, "--on", on)
    run(*tilepass, "--inputs", feeds, "-o", folder / "out.npz")
    with np.load(folder / "out.npz") as outputs:
        expected = max(outputs.values(), key=np.size).ravel()
    actual = np.fromfile(folder / "out.wav", np.float32, offset=_WAV_HEADER)
    if actual.size != expected.size or not expected.any():
        sys.exit(f"The example wrote {actual.size} samples, and tilepass run {expected.size}.")
    return snr_db(expected, actual)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("--inputs", type=Path, required=True, help="with any noise set to zero")
    parser.add_argument("--on", choices=("cpu", "emulator"), action="append")
    parser.add_argument("--prefix", type=Path, default=ROOT / "out/onnxruntime-cpp")
    given = parser.parse_args()
    with TemporaryDirectory() as name:
        program = compile_example(given.prefix.absolute(), Path(name))
        files = (given.package.absolute(), given.inputs.absolute())
        results = {on: compare(program, *files, on, Path(name)) for on in given.on or ["cpu"]}
    for on, snr in results.items():
        print(f"{on}: the example matches tilepass run at {snr:.1f} dB (300 is no error)")
    sys.exit(0 if min(results.values()) >= MIN_SNR_DB else 1)
