"""Calls into native code run in a child process, where time and memory can be bounded."""

import atexit
import ctypes
import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import gettempdir
from typing import Any, TypeVar

import psutil

from tilepass.support.child_main import ANSWER, ANSWERED, JOB
from tilepass.support.child_main import LOG as LOG
from tilepass.support.files import write_failure
from tilepass.support.interruption import Interrupted, check_interrupted, uninterrupted
from tilepass.support.temporary import temporary_folder

T = TypeVar("T")
_KEPT_BYTES = 300_000_000  # A child that holds more ends, which gives all of it back.
_MOST_IDLE = 2
_COLLECTED_FROM_BYTES = 500_000_000
_WATCH_SECONDS = 0.2
_LONG_SECONDS = 2  # A call that takes so long may need the memory that this process can spare.
_thread = threading.local()
_idle: dict[str, list["Child"]] = {}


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


def call(function: Callable[..., T], *args: Any, folder: Path, seconds: float) -> T:
    """``function(*args)`` in a child that stays for the next call, whichever thread makes it.

    A child serves one module, so that the compiler never shares a process with a reference run.
    """
    idle = _idle.setdefault(function.__module__, [])
    try:
        child = idle.pop()
    except IndexError:
        child = Child()
    with ExitStack() as unless_kept:
        unless_kept.callback(child.close)
        result = child.call(function, *args, folder=folder, seconds=seconds)
        if child.memory() <= _KEPT_BYTES and len(idle) < _MOST_IDLE:
            idle.append(child)
            unless_kept.pop_all()
    return result


def call_alone(function: Callable[..., T], *args: Any, folder: Path, seconds: float) -> T:
    """``function(*args)`` in a new process, for native code that remembers its earlier calls."""
    close_idle()  # All that it remembers takes memory.
    with closing(Child()) as child:
        return child.call(function, *args, folder=folder, seconds=seconds)


@atexit.register
def close_idle() -> None:
    while _idle:
        for child in _idle.popitem()[1]:
            child.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class Child:
    """A process that takes one call after another, so that each can use what the last loaded."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._answers: SimpleQueue[bool] = SimpleQueue()

    def call(self, function: Callable[..., T], *args: Any, folder: Path, seconds: float) -> T:
        """What it prints goes to ``folder / LOG``.

        A call that fails ends the process, and the next starts another.
        """
        with (folder / JOB).open("wb") as job:
            pickle.dump((function, args), job, pickle.HIGHEST_PROTOCOL)
        (folder / LOG).touch()
        # An exception while the process starts can orphan it. The watch asks often enough.
        with uninterrupted(), ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._watch(self._ask(folder), seconds)
            with (folder / ANSWER).open("rb") as answer:
                error, value = pickle.load(answer)
            if error is not None:
                raise ChildFailed(error)
            on_failure.pop_all()
        result: T = value
        return result

    def memory(self) -> int:
        if self._process is not None:
            with suppress(psutil.Error):
                return int(psutil.Process(self._process.pid).memory_info().rss)
        return 0

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with uninterrupted():
                process.kill()
                process.wait()

    def _ask(self, folder: Path) -> subprocess.Popen[bytes]:
        if self._process is None or not self._answers.empty():  # It has ended.
            started: Future[subprocess.Popen[bytes]] = Future()
            self._answers = SimpleQueue()
            threading.Thread(target=_attend, args=(started, self._answers), daemon=True).start()
            self._process = started.result()
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):  # The watch tells how it ended.
            self._process.stdin.write(pickle.dumps(str(folder.absolute())))
        return self._process

    def _watch(self, process: subprocess.Popen[bytes], seconds: float) -> None:
        start, memory, is_lean = time.monotonic(), memory_limit(), False
        while True:
            check_cancelled()
            with suppress(Empty):
                if self._answers.get(timeout=min(max(seconds, 0), _WATCH_SECONDS)):
                    return
                raise ChildFailed(f"its process ended with status {process.wait()}")
            if time.monotonic() > start + seconds:
                raise ChildTimedOut(f"it did not finish in {seconds:.0f} s")
            if self.memory() > memory:
                raise ChildFailed(f"it needed more than {memory / 1e9:.1f} GB of memory")
            if not is_lean and time.monotonic() > start + _LONG_SECONDS:
                give_memory_back()
                is_lean = True


def give_memory_back() -> None:
    """A model in a cycle is little to Python's collector, and glibc keeps what is freed."""
    if psutil.Process().memory_info().rss < _COLLECTED_FROM_BYTES:
        return
    gc.collect()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def _attend(started: Future[subprocess.Popen[bytes]], answers: SimpleQueue[bool]) -> None:
    """Starts a child, and passes on True for each answer and False at its end.

    Linux ends a child with the thread that started it, so each has a thread of its own.
    """
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tilepass.support.child_main"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=gettempdir(),
            # NumPy only copies there, and its idle threads would spin.
            env={**os.environ, "PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
    except BaseException as error:
        started.set_exception(error)
        return
    started.set_result(process)
    with process:
        assert process.stdout
        while answer := process.stdout.read(1):
            if answer == ANSWERED:  # Python's own start may print.
                answers.put(True)
        answers.put(False)
