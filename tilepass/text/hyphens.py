"""Words that were divided at a line's end, made whole. A compound keeps its hyphen."""

import re

DIVISION = "\ufffe"  # As some PDF readers write it.
# With the rest of its word on the next line, or the next page.
_AT_LINE_END = re.compile(r"(?<=[^\W\d])[-‐¬][ \t]*+\n(?:\s*(?=[a-zß-ÿа-я])|(?=[ \t>]*\w))")
_UNSEEN = re.compile(rf"(?<=[^\W\d])(?:\xad\s+|[\x02{DIVISION}]\s*)(?=\w)")
_DIVIDED = re.compile(rf"(?<!\w)(\w++){DIVISION}(?=(\w+))")
# The first of two compounds with one ending, as in "pre- and post-war".
_SUSPENDED = re.compile(r"(?:and|or|to|et|ou|y|o) \w+-\w|(?:und|oder|bzw)\b")
# Words that begin many compounds, and hardly any other word.
_COMPOUNDING = re.compile(
    "well|self|half|ill|non|cross|full|high|low|long|short|one|two|three|twenty|thirty|forty|fifty"
    "|sixty|seventy|eighty|ninety|first|large|small|middle|old|world",
    re.IGNORECASE,
)
_ENDINGS = re.compile(
    r"e[drs]|est|ings?|ness|less(?:ly)?|ly|y|ish|ful|eth|en(?:ed|ing)?|sense|self"
)
_LINKS = {"of", "the", "in", "to", "and", "by", "for", "year"}  # As in "state-of-the-art".


def with_divisions_marked(text: str) -> str:
    """Each division becomes ``DIVISION`` and one line break, which keeps the lines' widths."""
    text = _UNSEEN.sub(lambda mark: DIVISION + "\n" * ("\n" in mark[0]), text)
    return _AT_LINE_END.sub(f"{DIVISION}\n", text)


def with_whole_words(block: str, text: str) -> str:
    """``text`` is all that there is. It may show how the author spells the word elsewhere."""

    def whole(word: re.Match[str]) -> str:
        first, rest = word[1], word[2]
        if _SUSPENDED.match(block, word.end()):
            return f"{first}- "
        before, after = block[word.start() - 1 : word.start()], block[word.end(2) : word.end(2) + 1]
        is_compound = (
            not (rest.islower() or (first + rest).isupper())
            or len(first) == 1
            or f"{first}-{rest}" in text
            or (_COMPOUNDING.fullmatch(first) and not _ENDINGS.fullmatch(rest.lower()))
            or ("-" in (before, after) and _LINKS & {first, rest})
        )
        return f"{first}-" if is_compound else first

    return _DIVIDED.sub(whole, block).replace(DIVISION, "")
