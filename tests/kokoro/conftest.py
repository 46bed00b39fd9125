"""The real model, which a test fails without, and a made-up voice."""

import numpy as np
import pytest

from tilepass.kokoro import assets


@pytest.fixture(scope="session")
def kokoro():
    return assets.model_file()


@pytest.fixture(scope="session")
def any_voice(tmp_path_factory):
    """Exactness must not depend on whose voice it is, and not every hub serves the real ones."""
    path = tmp_path_factory.mktemp("voices") / "made_up.bin"
    np.random.default_rng(0).normal(0, 0.1, (510, 256)).astype("<f4").tofile(path)
    return path
