"""Pronunciations inside a text: Kokoro's ``[word](/phonemes/)``, and Piper's ``[[phonemes]]``."""

import re

from tilepass.support.errors import BadInput

# A space at which a phrase should not be cut.
GLUE = "\xa0"
MARKUP = re.compile(
    r"\[\[(?P<raw>[^\[\]]++)\]\]"
    r"|\[(?P<word>[^\[\]]*+)\]\((?:/(?P<said>[^/\[]++)/|(?P<other>[^()\[]*+))\)"
)
_BROKEN = re.compile(r"\]\s?\(/")
_STRESS = re.compile(r"[+-]?(\d|0\.5)")


def phonemes_of(markup: re.Match[str]) -> str:
    return " ".join((markup["raw"] or markup["said"] or "").split())


def stress_of(markup: re.Match[str]) -> float | None:
    """From Kokoro's ``[word](-1)`` and ``[word](+2)``."""
    other = markup["other"] or ""
    return float(other) if _STRESS.fullmatch(other) else None


def without_links(text: str) -> str:
    """A Markdown link is read as its label. Markup that is cut short is refused."""

    def label(markup: re.Match[str]) -> str:
        is_link = markup["other"] is not None and stress_of(markup) is None
        return markup["word"] if is_link and not markup["other"].startswith("/") else markup[0]

    unlinked = MARKUP.sub(label, text)
    rest = MARKUP.sub(lambda m: m[0] if m["other"] else " ", unlinked)
    if broken := _BROKEN.search(rest):
        near = rest[max(0, broken.start() - 20) : broken.end() + 20]
        raise BadInput(
            f"Cannot read the pronunciation in {near!r}. Write [word](/phonemes/), or give "
            "the whole phrase with --phonemes."
        )
    return unlinked
