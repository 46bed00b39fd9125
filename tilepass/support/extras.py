"""Optional packages."""

import platform
from importlib.util import find_spec

from tilepass.support.errors import OutsideFailure

EXTRAS = {
    "qnn": ("Qualcomm's compiler", ("onnxruntime_qnn",)),
    "hub": ("the AI Hub client", ("qai_hub",)),
    "speech": (
        "a phonemizer",
        ("phonemizer", "espeakng_loader", "kitten_text_processing", "sentencex"),
    ),
    "html": ("matplotlib, for the charts", ("matplotlib",)),
}
# Where pyproject.toml leaves a package out, because it has no wheel.
_NOT_ON = {
    "qnn": ("Darwin", "It has no build for macOS. Do this step on Linux on x86-64."),
    "speech": ("Windows ARM64", "Here, sentencex builds with Rust: pip install sentencex"),
}


def require(extra: str) -> None:
    """Stop with the install command unless the packages of ``extra`` are present."""
    what, modules = EXTRAS[extra]
    if not all(find_spec(module) for module in modules):
        way_out = f'In the tilepass checkout, run: pip install ".[{extra}]"'
        if extra in _NOT_ON and f"{platform.system()} {platform.machine()}".startswith(
            _NOT_ON[extra][0]
        ):
            way_out = _NOT_ON[extra][1]
        raise OutsideFailure(f"This needs {what}, which is not installed. {way_out}")
