"""Has piper-tts or kokoro-onnx, as PyPI has them, speak a paragraph on a drop-in in the emulator.

Each run that the app makes is compared with the stock model, given the same durations and pitch.
To show those, and which way each step took, the session has them as further outputs, which the app
never sees. Needs: pip install kokoro-onnx
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_qnn as qnn

from tilepass.build.drop_in.runner import DropInRunner
from tilepass.checks.execute import HELD, exposing, opened_at, run_on_cpu
from tilepass.checks.points import find_points, held_values
from tilepass.checks.spectrum import MOST_MEL_DB, log_mel_distance
from tilepass.kokoro.defaults import VOICE
from tilepass.kokoro.voices import find_voice
from tilepass.model.graph import Graph
from tilepass.model.load import Model, load
from tilepass.model.runtime import Array, Feeds
from tilepass.speech.audio import write_wav
from tilepass.speech.recipes import recipe_of

PARAGRAPH = "The tide had turned. We rowed back slowly, and tied up by the mill. Supper was cold."
PROVIDER = "QNNExecutionProvider"


class Recorded(ort.InferenceSession):
    """Opened as the build's summary says. The app gets the first output."""

    def __init__(self, path: Path, settings: dict[str, str]) -> None:
        ort.register_execution_provider_library(PROVIDER, qnn.get_library_path())
        devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
        options = ort.SessionOptions()
        options.add_provider_for_devices(
            devices, {"backend_path": qnn.get_qnn_htp_path(), **settings}
        )
        super().__init__(str(path), options)
        self.runs: list[tuple[Feeds, dict[str, Array]]] = []

    def run(self, names: None, feeds: Feeds) -> list[Any]:
        made = super().run(names, feeds)
        outputs = [value.name for value in self.get_outputs()]
        self.runs.append((feeds, dict(zip(outputs, made, strict=True))))
        return made[:1]


def piper(session: Recorded, drop_in: Path, text: str, _: Path) -> Iterator[tuple[Array, int]]:
    from piper import PiperConfig, PiperVoice, SynthesisConfig

    config = PiperConfig.from_dict(json.loads(Path(f"{drop_in}.json").read_bytes()))
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    for chunk in PiperVoice(session, config).synthesize(text, without_noise):
        yield chunk.audio_float_array, chunk.sample_rate


def kokoro(session: Recorded, _: Path, text: str, folder: Path) -> Iterator[tuple[Array, int]]:
    from kokoro_onnx import Kokoro

    np.savez(folder / "voices.npz", **{VOICE: find_voice(VOICE).table[:, None]})
    app = Kokoro.from_session(session, str(folder / "voices.npz"))
    yield app.create(text, VOICE)


APPS = {"piper": piper, "kokoro": kokoro}


def against(stock: Model, feeds: Feeds, made: dict[str, Array], points: list[str]) -> float:
    given = {name: made[name] for name in points}
    holder = {HELD.format(name): value for name, value in given.items()}
    (expected,) = run_on_cpu(opened_at(stock, given), [{**feeds, **holder}])
    waveform = stock.proto.graph.output[0].name
    return log_mel_distance(expected[waveform], made[waveform])


def check(drop_in: Path, text: str, output: Path | None) -> bool:
    runner = DropInRunner(drop_in)
    stock = load(recipe_of(runner.package, drop_in).stock_model(runner, None))
    speak = APPS[runner.package.recipe.name]
    computed = {name for node in runner.model.proto.graph.node for name in node.output}
    points = [name for name in held_values(find_points(Graph(stock))) if name in computed]
    flags = {graph.step: graph.value("kept") for graph in runner.manifest.graphs}
    with TemporaryDirectory() as folder:
        path = Path(folder, drop_in.name)
        onnx.save(exposing(runner.model, [*points, *flags.values()]).proto, path)
        session = Recorded(path, runner.manifest.target.options)
        parts = list(speak(session, drop_in, text, Path(folder)))
    rate, passed = parts[0][1], True
    if output:
        write_wav(output, (samples for samples, _ in parts), rate)
    for feeds, made in session.runs:
        distance, samples = against(stock, feeds, made, points), next(iter(made.values()))
        on_cpu = [step for step, flag in flags.items() if not made[flag]]
        where = f"{', '.join(on_cpu)} on the CPU" if on_cpu else "every step on the NPU"
        print(f"{samples.size / rate:.1f} s: a log-mel distance of {distance:.2f} dB, with {where}")
        passed &= distance <= MOST_MEL_DB and not on_cpu
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drop_in", type=Path, help="from piper build or kokoro build")
    parser.add_argument("--text", default=PARAGRAPH)
    parser.add_argument("-o", "--output", type=Path, help="a WAV")
    arguments = parser.parse_args()
    ort.disable_telemetry_events()
    sys.exit(0 if check(arguments.drop_in, arguments.text, arguments.output) else 1)
