import shutil
from types import SimpleNamespace

import onnx
import pytest

from tests.helpers import packages
from tilepass.build.build import build
from tilepass.build.request import Extras


@pytest.fixture(scope="session")
def windowed(tmp_path_factory):
    """One size, so the emulator loads the binary itself."""
    folder = tmp_path_factory.mktemp("windowed")
    model, feeds = (
        packages.save_model(packages.WINDOWED, folder / "v.onnx"),
        packages.windowed_feeds(40),
    )
    extras = Extras("demo", {"rate": 8000}, {"voices/a.bin": b"voice"})
    outcome = build(model, feeds, folder / "package", search=False, extras=extras)
    return SimpleNamespace(model=model, feeds=feeds, path=folder / "package", outcome=outcome)


@pytest.fixture(scope="session")
def normed(tmp_path_factory):
    """Two sizes over shared weights, and no windows."""
    folder = tmp_path_factory.mktemp("normed")
    model = packages.save_model(packages.NORMED, folder / "n.onnx")
    outcome = build(
        model, packages.normed_feeds(40), folder / "package", search=False, emulate=False
    )
    return SimpleNamespace(model=model, path=folder / "package", outcome=outcome)


@pytest.fixture(scope="session")
def drop_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop_in")
    model = packages.save_model(packages.WINDOWED, folder / "v.onnx")
    proto = onnx.load(model)
    onnx.helper.set_model_props(proto, {"sample_rate": "8000"})
    onnx.save(proto, model)
    files = {"voices/a.bin": b"\xffvoice", "licence/MODEL_CARD": "Licence: CC0 ©".encode()}
    extras, path = Extras("demo", {"rate": 8000}, files, {".json": b"{}"}), folder / "fast.onnx"
    settings = {"search": False, "extras": extras, "sizes": [32, 64]}
    outcome = build(model, packages.windowed_feeds(40), path, **settings)
    return SimpleNamespace(model=model, path=path, outcome=outcome, settings=settings)


@pytest.fixture
def copy(windowed, tmp_path):
    return shutil.copytree(windowed.path, tmp_path / "moved")
