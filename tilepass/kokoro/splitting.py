"""Where a phrase that is too long is cut. Windows would not do: AdaIN sees the whole phrase."""

import logging
import re

from tilepass.kokoro.phonemes import is_spoken
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)
_SENTENCE_END = re.compile(r'[.!?…]+["”)]* ?')
_CLAUSE_END = re.compile(r'[,;:—]+["”)]* ?')
_WORD_END = re.compile(" ")


def halves(phonemes: str) -> tuple[str, str]:
    """Cut at the strongest kind of boundary that there is, nearest the middle."""
    for boundary in (_SENTENCE_END, _CLAUSE_END, _WORD_END):
        cuts = (match.end() for match in boundary.finditer(phonemes))
        for cut in sorted(cuts, key=lambda cut: abs(2 * cut - len(phonemes))):
            first, second = phonemes[:cut].strip(), phonemes[cut:].strip()
            if is_spoken(first) and is_spoken(second):
                if boundary is _WORD_END:
                    log.warning(
                        "A clause is too long for the largest bucket, so it is split between words."
                    )
                return first, second
    raise BadInput(
        f"{phonemes[:60]!r} is too long for the largest bucket, and has no place to split. "
        "Add a space, raise --speed, or give larger --buckets."
    )
