"""Optional packages."""

from importlib.util import find_spec

from tilepass.support.errors import OutsideFailure
from tilepass.support.wheels import lacking

EXTRAS = {
    "qnn": ("Qualcomm's compiler", ("onnxruntime_qnn",)),
    "hub": ("the AI Hub client", ("qai_hub",)),
    "speech": (
        "a phonemizer",
        (
            "babel",
            "espeakng_loader",
            "kitten_text_processing",
            "markdown_it",
            "phonemizer",
            "sentencex",
            "unicode_rbnf",
        ),
    ),
    "html": ("matplotlib, for the charts", ("matplotlib",)),
}


def require(extra: str) -> None:
    """Stop with the install command unless the packages of ``extra`` are present."""
    what, modules = EXTRAS[extra]
    if not all(find_spec(module) for module in modules):
        way_out = f'In the tilepass checkout, run: pip install ".[{extra}]"'
        way_out = lacking().get(extra, way_out)
        raise OutsideFailure(f"This needs {what}, which is not installed. {way_out}")
