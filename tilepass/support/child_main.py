"""The child's side of ``children.call``."""

import ctypes
import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

JOB, ANSWER, LOG = "job.pickle", "answer.pickle", "child.log"
ANSWERED = b"\0"
_PR_SET_PDEATHSIG = 1


def main() -> None:
    """Standard input names each call's folder, and standard output says when it is answered."""
    if sys.platform == "linux":  # A killed parent must not leave a compile running.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    parent = os.dup(1)
    with suppress(EOFError):
        while True:
            with chdir(pickle.load(sys.stdin.buffer)), _logging():
                _answer()
            os.write(parent, ANSWERED)
    os._exit(0)  # Tearing a large session down takes long and gains nothing.


def _answer() -> None:
    outcome: tuple[str | None, object]
    try:
        with Path(JOB).open("rb") as job:
            function, args = pickle.load(job)
        outcome = (None, function(*args))
    except Exception as error:
        outcome = (str(error) or type(error).__name__, None)
    with Path(ANSWER).open("wb") as answer:
        pickle.dump(outcome, answer, pickle.HIGHEST_PROTOCOL)


@contextmanager
def _logging() -> Iterator[None]:
    """All that is printed, by native code too, goes to ``LOG``, which is then let go of."""
    _print_to(LOG)
    yield
    sys.stdout.flush()
    ctypes.CDLL(None if os.name == "posix" else "msvcrt").fflush(None)
    _print_to(os.devnull)


def _print_to(name: str) -> None:
    with Path(name).open("wb") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)


if __name__ == "__main__":
    main()
