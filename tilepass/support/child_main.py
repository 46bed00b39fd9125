"""The child's side of ``children.call``."""

import ctypes
import os
import pickle
import signal
import sys
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def main(job: str, answer: str) -> None:
    if sys.platform == "linux":  # A killed parent must not leave a compile running.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    outcome: tuple[str | None, object]
    try:
        function, args = pickle.loads(Path(job).read_bytes())
        outcome = (None, function(*args))
    except Exception as error:
        outcome = (str(error) or type(error).__name__, None)
    with Path(answer).open("wb") as file:
        pickle.dump(outcome, file, pickle.HIGHEST_PROTOCOL)
    ctypes.CDLL(None if os.name == "posix" else "msvcrt").fflush(None)
    os._exit(0)  # Tearing a large session down takes long and gains nothing.


if __name__ == "__main__":
    main(*sys.argv[1:])
