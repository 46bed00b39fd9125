"""The main job, on the real model."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import oracle
from tilepass.kokoro.assets import data_folder
from tilepass.kokoro.export import export
from tilepass.kokoro.frontend import KokoroFrontEnd
from tilepass.kokoro.voices import find_voice
from tilepass.model.load import load
from tilepass.model.padding import Padding
from tilepass.support.files import sha256_file

SUMS = (data_folder() / "plans" / "SHA256SUMS").read_text()
DIGESTS = {name: digest for digest, name in map(str.split, SUMS.splitlines())}


@pytest.fixture(scope="module")
def folder(kokoro, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    export(folder, tuned=True, model=kokoro)
    return folder


def random_feeds(frames):
    rng = np.random.default_rng(frames)
    shapes = {
        "features": (1, 512, 2 * frames),
        "style": (1, 128),
        "harmonics": (1, 22, 120 * frames + 1),
    }
    return {name: rng.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}


def test_every_file_is_valid_and_has_its_released_bytes(folder):
    names = {"front", "source", "generator", "tail"}
    names |= {f"generator.c{n}{kind}" for n in (64, 96, 128, 160) for kind in ("", ".tuned")}
    assert {file.stem for file in folder.iterdir()} == names
    for file in folder.iterdir():
        onnx.checker.check_model(file, full_check=True)
        assert sha256_file(file) == DIGESTS[file.name]


@pytest.mark.parametrize("tile", [16, 32, 64])
def test_all_48_sites_are_tiled_and_no_conv_or_bit_changes(folder, cli, tile):
    status, out, _ = cli(
        "rewrite", folder / "generator.onnx", "--tile", tile, "-o", "out.onnx", "--json"
    )
    summary = json.loads(out)
    assert (status, summary["adain_sites"], summary["norms"], summary["regions_skipped"]) == (
        0,
        48,
        44,
        0,
    )
    assert summary["verification"]["verdict"] == "bit-exact"
    before, after = onnx.load(folder / "generator.onnx"), onnx.load("out.onnx")
    convs = oracle.nodes_of(after, "Conv", "ConvTranspose")
    assert len(convs) == 53 and convs == oracle.nodes_of(before, "Conv", "ConvTranspose")
    assert (oracle.ops(after)["Sin"], oracle.ops(after)["Pow"]) == (24 * (256 + 128) // tile, 0)
    oracle.assert_well_formed(after)
    oracle.assert_same_bytes(before, after, random_feeds(5))


def test_the_whole_model_is_bit_exact_too(kokoro):
    summary = tilepass.rewrite(kokoro, 16).summary
    assert summary.verification.verdict == "bit-exact" and summary.adain_sites > 48
    untiled = [region.reasons for region in summary.regions if region.tiles == 1]
    assert all("fit in one tile" in reasons[0] for reasons in untiled)


def test_the_pieces_are_the_stock_model(folder, kokoro, any_voice):
    feeds = KokoroFrontEnd(find_voice(any_voice), 1.3).feeds("hˈɛlO")
    front = {"input_ids": feeds["input_ids"], "voice": feeds["style"], "speed": feeds["speed"]}
    features, style, f0 = oracle.outputs(folder / "front.onnx", front)
    (harmonics,) = oracle.outputs(folder / "source.onnx", {"f0": f0})
    inputs = {"features": features, "style": style, "harmonics": harmonics}
    (spectrum,) = oracle.outputs(folder / "generator.onnx", inputs)
    (waveform,) = oracle.outputs(folder / "tail.onnx", {"spectrum": spectrum})
    assert oracle.outputs(kokoro, feeds)[0].tobytes() == waveform.tobytes()


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("c64", 1),
        ("c64", 63),
        ("c64", 64),
        ("c64.tuned", 64),
        ("c96.tuned", 65),
        ("c128.tuned", 127),
        ("c160.tuned", 160),
    ],
)
def test_buckets_are_right_at_their_edges(folder, name, frames):
    bucket, feeds = folder / f"generator.{name}.onnx", random_feeds(frames)
    (expected,) = oracle.outputs(folder / "generator.onnx", feeds)
    (actual,) = oracle.outputs(bucket, Padding.of(load(bucket)).feeds(feeds, frames))
    assert oracle.snr(expected, actual[..., : 120 * frames + 1]) > 100


def test_the_integer_plan_replays(kokoro, cli):
    flags = ["--buckets", "64", "--precision", "int16", "--model", kokoro, "-o", "out"]
    assert cli("kokoro", "export", *flags)[0] == 2
    assert cli("kokoro", "export", "--tuned", *flags)[0] == 0
    assert sha256_file("out/generator.c64.int16.onnx") == DIGESTS["generator.c64.int16.onnx"]


def test_an_export_replaces_its_own_files_and_no_others(folder, cli):
    Path("models").mkdir()
    Path("models/tail.onnx").write_bytes((folder / "tail.onnx").read_bytes())
    Path("models/source.onnx").write_text("mine")
    status, _, err = cli("kokoro", "export")
    assert status == 2 and "source.onnx is in the way" in err
    assert {file.name for file in Path("models").iterdir()} == {"source.onnx", "tail.onnx"}
    assert Path("models/source.onnx").read_text() == "mine"
    Path("models/source.onnx").unlink()
    assert cli("kokoro", "export")[0] == 0
