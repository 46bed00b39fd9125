import logging
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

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


def test_a_mirrors_bare_refusal_is_not_blamed_on_the_connection(tmp_path):
    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(int(self.path[-3:]))

    program = """
from tilepass.speech.hub import download
for name in ("404", "403"):
    try: download("some/voices", name, "Give a file.")
    except Exception as error: print(error)
"""
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        own |= {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        said = subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | own, text=True
        )
        server.shutdown()
    assert "127.0.0.1 answers that it has no such file (404). Give a file." in said
    assert "access is denied (403)" in said and "connection" not in said
