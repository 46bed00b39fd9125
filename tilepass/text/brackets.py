"""Angle brackets that stand for quotation marks, told from those that compare."""

import re

_OPERAND = r"(?:[$€£.−-]?\d|[A-Za-z]\b(?!'))"
_DOUBLED = re.compile(
    r"(?P<left>(?:[\d)]|\b[A-Za-z]) ?)?(?:<<|≪)(?P<quoted>[^<>≪≫]{1,1000})(?:>>|≫)"
    rf"(?P<right>(?= ?{_OPERAND}))?"
)
_REVERSED = re.compile(r"(?<![\w>])>>(?! )([^<>]{1,1000})(?<! )<<(?!\w)")
# Of a quotation that runs over several paragraphs.
_UNPAIRED = re.compile(r"(?<!\S)<<(?=[^\W\d])|(?<=[.!?,…])>>(?!\S)")
_SINGLE = re.compile(r"[<＜](?![=-])([^<>＜＞]{1,1000})(?<![=-])[>＞](?![=A-Za-z\d$€£]|\.\d)")
_TWO_CLAUSES = re.compile(r"[,;.] |\b(?:and|or|but|if|when|while|then|so|unless|&&)\b")


def with_double_brackets_as_quotes(text: str) -> str:
    """``<<so>>`` and ``>>so<<``, but not the shifts in ``x << 2 >> 1``."""

    def quoted(pair: re.Match[str]) -> str:
        if pair["left"] and pair["right"] is not None:
            return pair[0]
        return f"{pair['left'] or ''}“{pair['quoted'].strip()}”"

    return _UNPAIRED.sub('"', _DOUBLED.sub(quoted, _REVERSED.sub(r"“\1”", text)))


def without_quoting_brackets(text: str) -> str:
    """``<so>`` and ``< so >``, but not ``a < b and c > d``."""

    def bare(pair: re.Match[str]) -> str:
        inside, rest = pair[1], text[pair.end() : pair.end() + 4]
        if inside.endswith(" ") and re.match(r" +[\w$€£.−(-]", rest):
            is_open = not inside.startswith(" ")
            if is_open or re.match(f" +{_OPERAND}", rest) or _TWO_CLAUSES.search(inside):
                return pair[0]
        return f" {inside.strip()}"

    return _SINGLE.sub(bare, text)
