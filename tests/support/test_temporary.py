"""A killed run's temporary folders are removed by the next run, and no others are."""

import os
import subprocess
import sys
import time

from tilepass.support.children import workspace
from tilepass.support.files import write_bytes
from tilepass.support.temporary import temporary_folder

HOLDER = """
import sys, pathlib
from tilepass.build.destination import drafting
from tilepass.support import children, files
out = pathlib.Path(sys.argv[1])
with drafting(out / "package") as draft, children.workspace() as work:
    with files.draft_beside(out / "a.wav") as file:
        for path in (draft / "x", work / "x", file):
            path.write_text("half")
        print("holding", flush=True)
        input()
"""


def test_the_next_run_removes_what_a_killed_one_left(tmp_path, monkeypatch):
    out, temporary = tmp_path / "out", tmp_path / "tmp"
    temporary.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))

    def left_after_another_run():
        with workspace():
            write_bytes(out / "other.json", b"{}")
        return [len(list(folder.glob(".*"))) for folder in (out, temporary)]

    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, out],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
    ) as holder:
        assert holder.stdout.readline().strip() == b"holding"
        assert left_after_another_run() == [2, 1]
        holder.kill()
    assert left_after_another_run() == [0, 0]


def test_another_host_gets_a_day_and_a_stranger_is_left_alone(tmp_path):
    recent, old = (tmp_path / f".tilepass-00000000-999999999-0000000{n}.part" for n in "12")
    stranger = tmp_path / ".tilepass-notes.part"
    for folder in (recent, old, stranger):
        folder.mkdir()
    for folder in (old, stranger):
        os.utime(folder, (0, time.time() - 2 * 24 * 3600))
    with temporary_folder(tmp_path):
        pass
    assert set(tmp_path.iterdir()) == {recent, stranger}
