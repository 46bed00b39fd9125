import logging

import huggingface_hub
import pytest

from tilepass.speech.hub import download
from tilepass.support.errors import OutsideFailure

REVISION = "a" * 40


@pytest.mark.parametrize(
    ("name", "again", "announced"),
    [("kept.bin", False, False), ("kept.bin", True, True), ("new.bin", False, True)],
)
def test_only_a_real_download_is_announced(name, again, announced, tmp_path, monkeypatch, caplog):
    snapshot = tmp_path / "models--some--voices" / "snapshots" / REVISION
    snapshot.mkdir(parents=True)
    (snapshot / "kept.bin").touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: snapshot / name)
    with caplog.at_level(logging.INFO, "tilepass"):
        download("some/voices", name, "", REVISION, again)
    assert caplog.messages == [f"Fetching {name} from some/voices"] * announced


def test_a_cache_that_cannot_be_read_gives_the_way_out(monkeypatch):
    def denied(*_, **__):
        raise PermissionError("Permission denied")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", denied)
    with pytest.raises(OutsideFailure, match=r"Permission denied\. Give a file"):
        download("some/voices", "a.bin", "Give a file.")
