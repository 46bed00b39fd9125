"""Calls into native code run in a child process, where time and memory can be bounded."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import psutil

from tilepass.support.files import write_failure
from tilepass.support.interruption import Interrupted, check_interrupted, uninterrupted

T = TypeVar("T")
LOG = "child.log"
_thread = threading.local()


class ChildFailed(Exception):
    """The call raised, crashed or passed its memory limit."""


class ChildTimedOut(ChildFailed):
    """The call passed its time limit."""


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_limit() -> int:
    """What one child may use: three quarters of this computer's memory."""
    return int(psutil.virtual_memory().total * 0.75)


@contextmanager
def workspace() -> Iterator[Path]:
    removal = ExitStack()
    try:
        try:
            with uninterrupted():
                folder = removal.enter_context(TemporaryDirectory(prefix="tilepass-"))
            yield Path(folder)
        finally:
            with uninterrupted():
                removal.close()
    except OSError as error:
        raise write_failure("temporary files (TMPDIR moves them)", error) from error


@contextmanager
def pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Threads whose children are stopped when the block ends, by Ctrl-C or otherwise."""
    cancelled = threading.Event()
    executor = ThreadPoolExecutor(
        workers, initializer=lambda: setattr(_thread, "cancelled", cancelled)
    )
    try:
        yield executor
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)


def check_cancelled() -> None:
    check_interrupted()
    cancelled = getattr(_thread, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise Interrupted


def call(
    function: Callable[..., T], *args: Any, folder: Path, seconds: float, memory: int | None = None
) -> T:
    """``function(*args)`` in a new process. What it prints goes to ``folder / LOG``."""
    job, answer = folder / "job.pickle", folder / "answer.pickle"
    job.write_bytes(pickle.dumps((function, args)))
    answer.unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "tilepass.support.child_main", str(job), str(answer)]
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    # An exception from inside Popen can orphan the child. The watch asks often enough.
    with uninterrupted(), (folder / LOG).open("wb") as log:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=folder,
            env={**os.environ, "PYTHONPATH": search_path},
            start_new_session=True,
        )
        try:
            _watch(child, seconds, memory or memory_limit())
        finally:
            child.kill()
            child.wait()
    if child.returncode != 0 or not answer.exists():
        raise ChildFailed(f"its process ended with status {child.returncode}")
    error, value = pickle.loads(answer.read_bytes())
    if error is not None:
        raise ChildFailed(error)
    result: T = value
    return result


def _watch(child: subprocess.Popen[bytes], seconds: float, memory: int) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.05)
            return
        check_cancelled()
        if time.monotonic() > deadline:
            raise ChildTimedOut(f"it did not finish in {seconds:.0f} s")
        with suppress(psutil.Error):
            if psutil.Process(child.pid).memory_info().rss > memory:
                raise ChildFailed(f"it needed more than {memory / 1e9:.1f} GB of memory")
