import zipfile
from pathlib import Path

import numpy as np
import pytest

from tilepass import BadInput
from tilepass.kokoro.voices import find_voice

TABLE = np.random.default_rng(0).normal(0, 0.1, (510, 1, 256)).astype("f2").astype("f4")


def torch_file(name, pickled, *storages):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("voice/data.pkl", pickled)
        for number, storage in enumerate(storages):
            archive.writestr(f"voice/data/{number}", storage.tobytes())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEPASS_VOICES", str(tmp_path))
    TABLE.tofile("raw.bin")
    np.save("array.npy", np.asfortranarray(TABLE, ">f8"))
    np.concatenate([TABLE / 2, TABLE]).tofile("flat.bin")
    with Path("voices-v1.0.bin").open("wb") as file:
        np.savez(file, af_first=TABLE / 2, bm_second=TABLE)
    np.savez_compressed("single.npz", bf_only=TABLE)
    torch_file("tensor.pt", b"cos\nmkdir\n(S'ran'\ntR.", TABLE)
    torch_file("half.pt", b"ctorch\nHalfStorage\n.", TABLE.astype("f2"))


@pytest.mark.parametrize(
    ("voice", "name"),
    [
        *[(file, Path(file).stem) for file in ("raw.bin", "array.npy", "tensor.pt", "half.pt")],
        *[(name, name) for name in ("raw", "array", "tensor", "bm_second", "bf_only")],
        ("voices-v1.0.bin:bm_second", "bm_second"),
        ("single.npz", "bf_only"),
        ("flat.bin:1", "1"),
    ],
)
def test_every_container_gives_the_same_voice(voice, name):
    found = find_voice(voice)
    assert found.name == name and found.table.dtype == np.float32
    assert np.array_equal(found.table, TABLE[:, 0]) and not Path("ran").exists()


@pytest.mark.parametrize(
    ("voice", "message"),
    [
        ("voices-v1.0.bin", "2 voices: af_first, bm_second. Choose one"),
        ("voices-v1.0.bin:bm_third", "but no 'bm_third'"),
        ("flat.bin", "2 voices: 0, 1"),
        ("small.npy", r"float32 of shape \[1, 256\]"),
        ("objects.npy", "Object arrays"),
        ("model.pt", "torch file of 2 tensors"),
        ("cut.npz", "not a zip file"),
    ],
)
def test_the_cause_is_named(voice, message):
    np.save("small.npy", TABLE[0])
    np.save("objects.npy", np.array([{}]))
    torch_file("model.pt", b"N.", TABLE, TABLE)
    Path("cut.npz").write_bytes(Path("single.npz").read_bytes()[:999])
    with pytest.raises(BadInput, match=message):
        find_voice(voice)
