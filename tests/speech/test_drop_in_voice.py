"""A Piper voice as one file."""

import json
import shutil
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest

from tilepass.piper.recipe import build


@pytest.fixture(scope="module")
def drop_in(tiny_voice, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop_in_voice")
    for file in (tiny_voice, Path(f"{tiny_voice}.json")):
        shutil.copy(file, folder)
    (folder / "MODEL_CARD").write_text("Licence: CC0")
    build(folder / tiny_voice.name, folder / "fast.onnx", search=False, emulate=False, sizes=[64])
    return folder / "fast.onnx"


def test_it_has_the_voices_json_beside_it_and_its_card_inside(drop_in, tiny_voice):
    assert Path(f"{drop_in}.json").read_bytes() == Path(f"{tiny_voice}.json").read_bytes()
    entries = {entry.key: entry.value for entry in onnx.load(drop_in).metadata_props}
    assert entries["tilepass.licence/MODEL_CARD"] == "Licence: CC0"


def test_it_speaks_as_the_package_does(drop_in, package, cli):
    heard = []
    for built in (package, drop_in):
        text = "We all went back home, and then we went out again to look for the cat. Hi."
        assert cli("speak", built, text, "--noise", 0, "-o", "a.wav")[0] == 0
        with wave.open("a.wav") as file:
            heard.append(np.frombuffer(file.readframes(-1), "<i2").astype(int))
        Path("a.wav").unlink()
    assert np.abs(heard[0] - heard[1]).max() <= 1 < heard[0].std()


@pytest.mark.parametrize(("on", "least", "most"), [("estimate", 100, 301), ("emulator", 40, 90)])
def test_eval_compares_it_with_the_stock_model(drop_in, cli, on, least, most):
    Path("corpus.txt").write_text("Good day.")
    flags = ["corpus.txt", "--on", on, "--json"]
    status, out, err = cli("eval", drop_in, *flags)
    assert status == 0, err
    (phrase,) = json.loads(out)["phrases"]
    assert least < phrase["snr_db"] < most
    assert phrase["sizes"] == [64] and phrase["npu_ms"] > 0
