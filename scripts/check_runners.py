"""Compares the Java library and the C++ example with `tilepass run`.

It builds small packages and a drop-in, and runs them on the CPU and in the emulator. Java
needs a JDK and Maven. C++ needs a compiler, and micromamba unless --prefix has onnxruntime,
nlohmann_json and CMake.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnxruntime_qnn as qnn
from environment import ROOT, run

from tilepass.build.build import build
from tilepass.build.request import Extras
from tilepass.build.running import run as tilepass_run
from tilepass.checks.compare import snr_db
from tilepass.model.runtime import Array, Feeds

sys.path.append(str(ROOT))
from tests.helpers import packages, two_graphs

MIN_SNR_DB = 100.0  # The two sides have different builds of onnxruntime.
_WAV_HEADER = 44
_BOTH = ("cpu", "emulator")
_EXTRAS = Extras("demo", {}, {"voices/a.bin": b"\xff\0\7"})
_OPTIONAL = """
g (float[batch,8,time] mel, float[1] gain) => (float[samples] y)
<float[1] gain = {2}, int64[1] flat = {-1}> {
  x = Conv<pads = [2, 2]>(mel, w1)  louder = Mul(x, gain)  y = Reshape(louder, flat)
}"""


class Case(NamedTuple):
    """One run of the package or drop-in ``model``, and what ``tilepass run`` made of it."""

    name: str
    model: Path
    on: str
    feeds: Feeds
    outputs: Feeds
    float_windows: int


def cases_in(folder: Path) -> Iterator[Case]:
    def built(name: str, text: str, feeds: Feeds, **settings: object) -> Path:
        model = packages.save_model(text, folder / f"original.{Path(name).stem}.onnx")
        build(model, feeds, folder / name, search=False, emulate=False, **settings)
        return folder / name

    def ran(name: str, model: Path, feeds: Feeds, *places: str) -> Iterator[Case]:
        for on in places:
            result = tilepass_run(model, feeds, on=on)
            yield Case(
                f"{name}, {on}", model, on, feeds, result.outputs, result.summary.float_windows
            )

    short, mel = packages.windowed_feeds(40), packages.normed_feeds
    windows = built("windows", packages.WINDOWED, short, extras=_EXTRAS)
    yield from ran("windows", windows, packages.windowed_feeds(200), *_BOTH)
    yield from ran("loud", windows, short | {"mel": short["mel"] * 1e5}, "emulator")
    normed = built("normed", packages.NORMED, mel(40), sizes=[64])
    yield from ran("padded", normed, mel(50), *_BOTH)
    yield from ran("too long", normed, mel(200), *_BOTH)
    # Its phase is 100 times a result in fp16, so it cannot keep the usual SNR.
    inverse = built("inverse", packages.INVERSE_STFT, {"x": mel(40)["mel"]}, sizes=[32], min_snr=20)
    yield from ran("inverse STFT", inverse, {"x": mel(100)["mel"]}, "emulator")
    pinned = built("pinned", packages.WINDOWED, short, shapes={"mel": [1, 8, 40]})
    yield from ran("pinned", pinned, short, "emulator")
    yield from ran("not as pinned", pinned, packages.windowed_feeds(50), "emulator")
    gain, two = {"gain": np.float32([0.5])}, {"mel": np.tile(mel(50)["mel"], (2, 1, 1))}
    optional = built("optional", _OPTIONAL, two, sizes=[64])
    yield from ran("a default", optional, two, "emulator")
    yield from ran("no default, another batch", optional, mel(50) | gain, "emulator")
    on, off = (packages.switched_feeds(40, flag) for flag in (True, False))
    switched = built("switched", packages.SWITCHED, on)
    yield from ran("switched on", switched, on, "emulator")
    yield from ran("switched off", switched, off, "emulator")
    reader = built("memory", packages.CROSS_ATTENTION, packages.memory_feeds(40, 13))
    yield from ran("memory", reader, packages.memory_feeds(40, 32), "emulator")
    yield from ran("memory too long", reader, packages.memory_feeds(40, 33), "emulator")
    drop_in = built("drop-in.onnx", packages.WINDOWED, short, sizes=[64], extras=_EXTRAS)
    yield from ran("drop-in", drop_in, short, "emulator")
    yield from ran("drop-in too long", drop_in, packages.windowed_feeds(192), "emulator")
    # The emulator cannot load shared weights, so this binary of two graphs has none.
    two, x = two_graphs.two_graph_package(folder / "two"), {"x": mel(128)["mel"][:, :1]}
    yield from ran("two graphs", two, x, *_BOTH)


def check_java(cases: list[Case], folder: Path) -> None:
    def stored(arrays: Feeds) -> dict[str, object]:
        return {
            name: {"shape": a.shape, "file": _write(a, folder), "is_flag": a.dtype == bool}
            for name, a in arrays.items()
        }

    listed = {
        case.name: {
            "model": case.model.name,
            "on": case.on,
            "inputs": stored(case.feeds),
            "outputs": stored(case.outputs),
            "float_windows": case.float_windows,
        }
        for case in cases
    }
    libraries = {"provider": qnn.get_library_path(), "backend": qnn.get_qnn_htp_path()}
    (folder / "cases.json").write_text(json.dumps({"cases": listed, **libraries}))
    if not shutil.which("mvn"):
        sys.exit("Install a JDK and Maven, or give --only cpp.")
    run(
        "mvn",
        "--batch-mode",
        "--no-transfer-progress",
        "package",
        f"-Dcases={folder}",
        cwd=ROOT / "java",
    )


def _write(array: Array, folder: Path) -> str:
    name = f"{id(array)}.f32"
    array.astype("<f4").tofile(folder / name)
    return name


def compile_example(prefix: Path, folder: Path) -> Path:
    if not prefix.exists():
        if not shutil.which("micromamba"):
            sys.exit("Install micromamba, or give --prefix or --only java.")
        wanted = ("onnxruntime-cpp=*=*cpu", "nlohmann_json", "cmake", "make")
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *wanted)
    cmake = shutil.which("cmake", path=prefix / "bin") or "cmake"
    # conda's onnxruntime needs conda's C++ library, which may be newer than the system's.
    linking = f"-L{prefix / 'lib'} -Wl,-rpath,{prefix / 'lib'}"
    settings = (f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_EXE_LINKER_FLAGS={linking}")
    run(cmake, "-S", ROOT / "examples/cpp", "-B", folder, *settings)
    run(cmake, "--build", folder)
    return folder / "run_package"


def check_cpp(cases: list[Case], folder: Path, prefix: Path) -> None:
    """The example writes a waveform, so it gets the packages that make one."""
    program, results = compile_example(prefix, folder / "cpp"), []
    for case in cases:
        (expected,) = case.outputs.values()
        if case.model.is_file() or expected.size != max(expected.shape):
            continue
        command = [program, case.model, folder / "out.wav", "22050"]
        for name, array in case.feeds.items():
            np.save(folder / f"{name}.npy", np.asarray(array, order="C"))
            command.append(f"{name}={folder / name}.npy")
        chip = "SM8550P" if case.on == "emulator" else "SM8750"  # Which no package here is for.
        command += ["--qnn", chip, qnn.get_library_path(), qnn.get_qnn_htp_path()]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        actual = np.fromfile(folder / "out.wav", np.float32, offset=_WAV_HEADER)
        snr = snr_db(expected.ravel(), actual)
        print(f"C++, {case.name}: {snr:.1f} dB (300 is no error)")
        results.append(snr >= MIN_SNR_DB and f"float windows: {case.float_windows}\n" in said)
    print(f"{sum(results)} passed, {results.count(False)} failed")
    if not (results and all(results)):
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("java", "cpp"))
    parser.add_argument("--prefix", type=Path, default=ROOT / "out/onnxruntime-cpp")
    given = parser.parse_args()
    with TemporaryDirectory() as name:
        cases = list(cases_in(Path(name)))
        if given.only != "cpp":
            check_java(cases, Path(name))
        if given.only != "java":
            check_cpp(cases, Path(name), given.prefix.absolute())


if __name__ == "__main__":
    main()
