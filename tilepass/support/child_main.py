"""The child's side of ``children.call``."""

import ctypes
import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def main(job: str, answer: str) -> None:
    """Standard input names the files of each further call."""
    if sys.platform == "linux":  # A killed parent must not leave a compile running.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with suppress(EOFError):
        while True:
            _answer(Path(job), Path(answer))
            job, answer = pickle.load(sys.stdin.buffer)
            os.chdir(Path(job).parent)
    os._exit(0)  # Tearing a large session down takes long and gains nothing.


def _answer(job: Path, answer: Path) -> None:
    outcome: tuple[str | None, object]
    try:
        function, args = pickle.loads(job.read_bytes())
        outcome = (None, function(*args))
    except Exception as error:
        outcome = (str(error) or type(error).__name__, None)
    unfinished = answer.with_suffix(".part")
    with unfinished.open("wb") as file:
        pickle.dump(outcome, file, pickle.HIGHEST_PROTOCOL)
    ctypes.CDLL(None if os.name == "posix" else "msvcrt").fflush(None)
    unfinished.replace(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
