"""What a time measured on this computer depends on."""

import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from tilepass.support.children import cores


def host_setup() -> dict[str, str]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        match = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        processor = match[1] if match else processor
    return {"host": f"{processor}, {cores()} cores, onnxruntime {version('onnxruntime')}"}
