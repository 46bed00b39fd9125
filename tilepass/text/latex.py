"""The LaTeX that turns up in prose, as plain signs. A command that is not known is said by name."""

import re

# Dollars follow Pandoc's rule, which tells $x$ from "$5 and $10".
FORMULA = re.compile(
    r"\$\$[^$]{1,2000}\$\$|\\\(.{1,2000}?\\\)|\\\[(?=[^\]]*[\\=^_+]).{1,2000}?\\\]"
    r"|(?<!\w)\$(?![\s$])[^$\n]{1,500}(?<![\s(/-])\$(?!\w)",
    re.DOTALL,
)
_SIGNS = {
    **{"times": "×", "cdot": "×", "div": "÷", "pm": "±", "le": "≤", "leq": "≤", "ge": "≥"},
    **{"geq": "≥", "ne": "≠", "neq": "≠", "approx": "≈", "sim": "≈", "lt": "<", "gt": ">"},
    **{"infty": "∞", "sqrt": "√", "int": "∫", "to": "→", "rightarrow": "→", "Rightarrow": "→"},
    **{"ldots": "…", "cdots": "…", "dots": "…", "degree": "°"},
}
_STYLE = re.compile(
    r"\\(?:(?:begin|end)\{\w+\*?\}|(?:text|math)[a-z]*|[,;:! ]"
    r"|(?:left|right|[bB]igg?|q?quad|boxed|displaystyle|operatorname)(?![A-Za-z]))"
)
_GROUP = r"\{((?:[^{}]|\{[^{}]*\})*)\}"
_FRACTION = re.compile(rf"\\[dt]?frac\s*{_GROUP}\s*{_GROUP}")
_DEGREES = re.compile(r"\^\{?\\circ\}?")
_COMMAND = re.compile(r"\\([A-Za-z]+)")


def plain_formula(formula: str) -> str:
    text = formula.strip("$") if formula.startswith("$") else formula[2:-2]
    text = _DEGREES.sub("°", _STYLE.sub(" ", text.replace("\\\\", ", ").replace("{,}", ",")))
    while _FRACTION.search(text):
        text = _FRACTION.sub(r" \1⁄\2 ", text)
    text = _COMMAND.sub(lambda command: f" {_SIGNS.get(command[1], command[1])} ", text)
    text = re.sub(r"[{}&_]", " ", text.replace("\\", "").replace("-", " − "))
    return " ".join(text.split())
