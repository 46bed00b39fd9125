"""The start and the end of the ``tilepass`` process."""

import gc
import io
import os
import sys

from tilepass.support.interruption import handle_signals, ignore_signals


def main() -> None:
    handle_signals()
    gc.set_threshold(100_000)  # Modules and graphs are many small objects, and few are garbage.
    from tilepass.cli.main import run  # Only now, so that an early Ctrl-C is handled too.

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    status = run(sys.argv[1:])
    ignore_signals()
    try:
        sys.stdout.flush()
    except OSError:  # Already reported. Python would print a traceback for it on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # Spares the way out a last search for garbage.
    sys.exit(status)
