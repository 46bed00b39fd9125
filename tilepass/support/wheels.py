"""What has no wheel for this computer. The set-up scripts read this file before any install."""

import platform
import sys

_GLIBC_FOR_QNN = {"x86_64": "2.35", "aarch64": "2.34"}
_MACOS_FOR_ONNXRUNTIME = "14"


def unsupported() -> str | None:
    """Why tilepass itself cannot be installed here, if it cannot."""
    if platform.system() == "Darwin":
        if platform.machine() != "arm64" or _older(platform.mac_ver()[0], _MACOS_FOR_ONNXRUNTIME):
            return "On a Mac, onnxruntime needs an arm64 Python and macOS 14 or later."
    elif is_windows_on_arm() and sys.version_info < (3, 12):
        return "On Windows on Arm, tilepass needs Python 3.12 or later."
    return None


def lacking() -> dict[str, str]:
    """The extras that cannot be installed whole here, each with the cause and the way out."""
    elsewhere = "Do that step on x86-64 Linux with glibc 2.35 or later, as in Ubuntu 22.04."
    if platform.system() == "Darwin":
        return {"qnn": f"It has no build for macOS. {elsewhere}"}
    (library, version), needed = platform.libc_ver(), _GLIBC_FOR_QNN.get(platform.machine())
    if library == "glibc" and needed and _older(version, needed):
        return {"qnn": f"It needs glibc {needed}, and this computer has {version}. {elsewhere}"}
    return {}


def is_windows_on_arm() -> bool:
    return (platform.system(), platform.machine()) == ("Windows", "ARM64")


def _older(version: str, needed: str) -> bool:
    ours, theirs = ([int(p) for p in v.split(".") if p.isdigit()] for v in (version, needed))
    return ours < theirs
