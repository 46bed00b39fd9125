"""Runs the user's command, and answers each call that it makes of a model."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import join
from typing import NamedTuple

from tilepass.build.script import hook
from tilepass.model.runtime import Feeds
from tilepass.support import children
from tilepass.support.errors import BadInput, shortened
from tilepass.support.interruption import uninterrupted

_LAST_LINES = 4


class ScriptFailed(BadInput):
    """The command did not start, ended with an error, or passed its time."""


class Call(NamedTuple):
    """``outputs`` are the original's. Opening a model is a call that has none.

    ``model`` is an absolute path, or else the digest of a model that was opened from memory.
    """

    model: str
    feeds: Feeds
    outputs: Feeds


def watch(command: Sequence[str], answer: Callable[[Call], Feeds], seconds: float) -> None:
    """``answer`` gives the outputs that the script gets instead. Its time is not in ``seconds``."""
    with children.workspace() as folder:
        shutil.copy(hook.__file__, folder / "sitecustomize.py")
        process, deadline = None, time.monotonic() + seconds
        try:
            with uninterrupted():
                process = _start(command, folder)
            while process.poll() is None:
                children.check_cancelled()
                time.sleep(hook.PAUSE_SECONDS)
                start = time.monotonic()
                for asked in sorted(folder.glob(f"*{hook.ASKED}")):
                    about, feeds, outputs = hook.read_message(asked)
                    asked.unlink()
                    replaced = answer(Call(str(about["model"]), feeds, outputs))
                    hook.write_message(asked.with_suffix(hook.ANSWERED), replaced)
                    deadline, start = deadline + time.monotonic() - start, time.monotonic()
                if time.monotonic() > deadline:
                    raise ScriptFailed(
                        f"{join(command)} did not end in {seconds:g} s, and was stopped. Give it "
                        "a shorter job, or raise --timeout."
                    )
        finally:
            if process:
                _stop(process)
        if process.returncode:
            said = (folder / children.LOG).read_text(errors="replace").splitlines()[-_LAST_LINES:]
            raise ScriptFailed(
                f"{join(command)} ended with status {process.returncode}. It must run by itself, "
                f"with nothing on its standard input. It said: {shortened(' '.join(said)) or '-'}"
            )


def _start(command: Sequence[str], folder: Path) -> subprocess.Popen[bytes]:
    search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    try:
        with (folder / children.LOG).open("wb") as log:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PYTHONHASHSEED": "0", **os.environ, "PYTHONPATH": search_path},
                start_new_session=True,
            )
    except OSError as error:
        raise ScriptFailed(
            f"Cannot run {command[0]}: {error.strerror}. After --, give the command as you would "
            "type it, such as: python speak.py"
        ) from error


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With whatever it has started."""
    with uninterrupted():
        with suppress(AttributeError, OSError):  # Windows has no groups.
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
