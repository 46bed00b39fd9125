"""The real model, which a test fails without, and a made-up voice."""

import numpy as np
import pytest

from tilepass.kokoro import assets
from tilepass.kokoro.phonemes import vocabulary


@pytest.fixture(scope="session")
def kokoro():
    return assets.model_file()


@pytest.fixture(scope="session")
def any_voice(tmp_path_factory):
    """Exactness must not depend on whose voice it is, and not every hub serves the real ones."""
    path = tmp_path_factory.mktemp("voices") / "made_up.bin"
    np.random.default_rng(0).normal(0, 0.1, (510, 256)).astype("<f4").tofile(path)
    return path


@pytest.fixture
def offline(monkeypatch):
    """Every download fails, and so ends a command with status 3."""

    def refuse(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.delenv("TILEPASS_VOICES", raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    vocabulary.cache_clear()
