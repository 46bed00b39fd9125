"""The command in a process of its own, with its streams captured."""

import subprocess
import sys


def tilepass_process(*arguments, module="tilepass", **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(
        command, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )
