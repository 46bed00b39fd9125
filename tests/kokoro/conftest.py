"""The real model. In CI a test that cannot get it fails; elsewhere it is skipped."""

import os

import numpy as np
import pytest

from tilepass import OutsideFailure
from tilepass.kokoro import assets, voices


def unavailable(error):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def kokoro():
    try:
        return assets.model_file()
    except OutsideFailure as error:
        return unavailable(error)


@pytest.fixture(scope="session")
def af_heart(kokoro):
    try:
        voices.load_voice("af_heart")
    except OutsideFailure as error:
        unavailable(error)
    return "af_heart"


@pytest.fixture(scope="session")
def any_voice(kokoro, tmp_path_factory):
    """A made-up voice. Exactness must not depend on whose it is."""
    path = tmp_path_factory.mktemp("voices") / "made_up.bin"
    np.random.default_rng(0).normal(0, 0.1, (510, 256)).astype("<f4").tofile(path)
    return path
