"""Where a phrase that is too long is cut, be it words or phonemes."""

import logging
import re
import unicodedata

from tilepass.support.errors import BadInput
from tilepass.text.markup import GLUE, MARKUP

log = logging.getLogger(__name__)
_TOO_LONG = "is too long for the largest bucket, so it is split between words."
# Strongest first, each with its warning.
_BOUNDARIES = {
    re.compile(rf'[.!?…؟۔]++["”)]*+(?![\w{GLUE}]) ?'): None,
    re.compile(rf'[,;:—،؛]++["”)]*+(?![{GLUE}\d]) ?'): None,
    re.compile(" "): f"A clause {_TOO_LONG}",
    re.compile(GLUE): f"A single name or number {_TOO_LONG}",
}


def is_spoken(phonemes: str) -> bool:
    return any(unicodedata.category(symbol) in ("Ll", "Lu", "Lo") for symbol in phonemes)


def halves(phonemes: str) -> tuple[str, str]:
    """Cut at the strongest kind of boundary that there is, nearest the middle."""
    masked = MARKUP.sub(lambda markup: "x" * len(markup[0]), phonemes)
    for boundary, warning in _BOUNDARIES.items():
        cuts = (match.end() for match in boundary.finditer(masked))
        for cut in sorted(cuts, key=lambda cut: abs(2 * cut - len(phonemes))):
            first, second = phonemes[:cut].strip(), phonemes[cut:].strip()
            if is_spoken(first) and is_spoken(second):
                if warning:
                    log.warning(warning)
                return first, second
    raise BadInput(
        f"{phonemes[:60]!r} is too long for one run, and has no place to split. Add a space."
    )
