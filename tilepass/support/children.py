"""Calls into native code run in a child process, where time and memory can be bounded."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from typing import Any, TypeVar

import psutil

from tilepass.support.files import write_failure
from tilepass.support.interruption import Interrupted, check_interrupted, uninterrupted
from tilepass.support.temporary import temporary_folder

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
    try:
        with temporary_folder(Path(gettempdir())) as folder:
            yield folder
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
    with closing(Child()) as child:
        return child.call(function, *args, folder=folder, seconds=seconds, memory=memory)


class Child:
    """A process that takes one call after another, so that each can use what the last loaded."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def call(
        self,
        function: Callable[..., T],
        *args: Any,
        folder: Path,
        seconds: float,
        memory: int | None = None,
    ) -> T:
        """A call that fails ends the process, and the next starts another."""
        job, answer = folder / "job.pickle", folder / "answer.pickle"
        job.write_bytes(pickle.dumps((function, args)))
        answer.unlink(missing_ok=True)
        # An exception from inside Popen can orphan the child. The watch asks often enough.
        with uninterrupted(), ExitStack() as on_failure:
            on_failure.callback(self.close)
            _watch(self._ask(job, answer), answer, seconds, memory or memory_limit())
            error, value = pickle.loads(answer.read_bytes())
            if error is not None:
                raise ChildFailed(error)
            on_failure.pop_all()
        result: T = value
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with uninterrupted(), process:
                process.kill()

    def _ask(self, job: Path, answer: Path) -> subprocess.Popen[bytes]:
        if self._process and self._process.stdin and self._process.poll() is None:
            self._process.stdin.write(pickle.dumps((str(job), str(answer))))
            return self._process
        self.close()
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        with (job.parent / LOG).open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tilepass.support.child_main", str(job), str(answer)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=job.parent,
                env={**os.environ, "PYTHONPATH": search_path},
                start_new_session=True,
            )
        return self._process


def _watch(child: subprocess.Popen[bytes], answer: Path, seconds: float, memory: int) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.02)
        if answer.exists():
            return
        if child.returncode is not None:
            raise ChildFailed(f"its process ended with status {child.returncode}")
        check_cancelled()
        if time.monotonic() > deadline:
            raise ChildTimedOut(f"it did not finish in {seconds:.0f} s")
        with suppress(psutil.Error):
            if psutil.Process(child.pid).memory_info().rss > memory:
                raise ChildFailed(f"it needed more than {memory / 1e9:.1f} GB of memory")
