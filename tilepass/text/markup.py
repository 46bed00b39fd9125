"""Pronunciations inside a text: Kokoro's ``[word](/phonemes/)``, and Piper's ``[[phonemes]]``."""

import re

from tilepass.support.errors import BadInput

# A space at which a phrase should not be cut.
GLUE = "\xa0"
MARKUP = re.compile(
    r"\[\[(?P<raw>[^\[\]]++)\]\]"
    r"|\[(?P<word>[^\[\]]*+)\]\((?:/(?P<said>[^/\[]++)/|(?P<stress>[+-]?(?:\d|0\.5)))\)"
)
# Not the link [guide](/docs/guide), whose path is ASCII and closed.
_BROKEN = re.compile(r"\[[^\[\]]*+\](?: \(/|\(/(?![!-~]*(?:\)| \")))")
_STRESS_MARK = re.compile("[ˈˌ]")
_VOWEL = re.compile("(?=[aeiouæɐɑɒɔəɚɛɜɪʊʌᵻ])")


def phonemes_of(markup: re.Match[str]) -> str:
    return " ".join((markup["raw"] or markup["said"] or "").split())


def stress_of(markup: re.Match[str]) -> float | None:
    """From Kokoro's ``[word](-1)`` and ``[word](+2)``."""
    return float(markup["stress"]) if markup["stress"] else None


def stressed(ipa: str, level: float | None) -> str:
    """Kokoro's levels: -2 takes the stress away, -1 lowers it, and 1 or 2 raise it."""
    if not level:
        return ipa
    if level < 0:
        return _STRESS_MARK.sub("" if level < -1 else "ˌ", ipa)
    if _STRESS_MARK.search(ipa):
        return ipa if "ˈ" in ipa else ipa.replace("ˌ", "ˈ")
    return _VOWEL.sub("ˈ" if level > 1 else "ˌ", ipa, count=1)


def pronunciation_at(text: str, position: int) -> re.Match[str] | None:
    """None for anything else, such as a Markdown link. Markup that is cut short is refused."""
    if markup := MARKUP.match(text, position):
        return markup
    if _BROKEN.match(text, position):
        raise BadInput(
            f"Cannot read the pronunciation in {text[position : position + 40]!r}. "
            "Write [word](/phonemes/), or give the whole phrase with --phonemes."
        )
    return None
