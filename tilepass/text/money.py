"""Puts a currency's name after its amount. NeMo's grammar does that for only a few signs."""

import re
from collections.abc import Callable
from typing import NamedTuple


class Currency(NamedTuple):
    """How a currency is written, and what one, many and a hundredth of it are called."""

    marks: str
    one: str
    many: str
    hundredth: tuple[str, str] | None = None


_CENT = ("cent", "cents")
_CURRENCIES = (
    Currency("$", "dollar", "dollars", _CENT),
    Currency("US$ USD", "US dollar", "US dollars", _CENT),
    Currency("A$ AU$ AUD", "Australian dollar", "Australian dollars", _CENT),
    Currency("C$ CA$ CAD", "Canadian dollar", "Canadian dollars", _CENT),
    Currency("NZ$ NZD", "New Zealand dollar", "New Zealand dollars", _CENT),
    Currency("HK$ HKD", "Hong Kong dollar", "Hong Kong dollars", _CENT),
    Currency("S$ SGD", "Singapore dollar", "Singapore dollars", _CENT),
    Currency("MX$ MXN", "Mexican peso", "Mexican pesos"),
    Currency("R$ BRL", "real", "reais"),
    Currency("€ EUR", "euro", "euros", _CENT),
    Currency("£ GBP", "pound", "pounds", ("penny", "pence")),
    Currency("¥ JP¥ JPY", "yen", "yen"),
    Currency("CN¥ CNY RMB", "yuan", "yuan"),
    Currency("₹ ₨ Rs Rs. INR", "rupee", "rupees", ("paisa", "paise")),
    Currency("₩ KRW", "won", "won"),
    Currency("₽ RUB", "ruble", "rubles"),
    Currency("CHF", "Swiss franc", "Swiss francs"),
    Currency("SEK", "Swedish krona", "Swedish kronor"),
    Currency("NOK", "Norwegian krone", "Norwegian kroner"),
    Currency("DKK", "Danish krone", "Danish kroner"),
    Currency("zł PLN", "zloty", "zlotys"),
    Currency("ZAR", "rand", "rand"),
    Currency("₺", "lira", "lira"),
    Currency("₪ ILS", "shekel", "shekels"),
    Currency("₱", "peso", "pesos"),
    Currency("฿ THB", "baht", "baht"),
    Currency("₫ VND", "dong", "dong"),
    Currency("₴ UAH", "hryvnia", "hryvnias"),
    Currency("₦ NGN", "naira", "naira"),
    Currency("₿ BTC", "bitcoin", "bitcoins"),
    Currency("¢", *_CENT),
)
_BY_MARK = {mark: currency for currency in _CURRENCIES for mark in currency.marks.split()}
_SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion"}

_MARK = "|".join(map(re.escape, sorted(_BY_MARK, key=len, reverse=True)))
_NUMBER = r"(?:\d{1,20}+(?:[.,]\d{1,20}+){0,8}+|\.\d{1,20}+)"
_AMOUNT = (
    rf"(?P<amount>{_NUMBER})(?:[-–](?:{_MARK})?(?P<upto>{_NUMBER}))?"
    rf"(?P<scale>(?i: (?:thousand|[mb]illion|trillion|lakh|crore)|{'|'.join(_SCALES)})\b)?"
)
_MARK_FIRST = re.compile(rf"(?<!\w)(?P<minus>-)?(?P<mark>{_MARK}) ?{_AMOUNT}(?P<per>/(?=[a-z]))?")
_MARK_LAST = re.compile(rf"(?<![\w.,])(?P<minus>-)?{_AMOUNT} ?(?P<mark>{_MARK})(?!\w)(?P<per>/)?")
_SCALED_RANGE = re.compile(rf"(?<=\d[kmbKMB])[-–](?={_MARK})")
_ARTICLE = re.compile(r"\b[Aa]n? \Z")
_NOUN = re.compile(r"[ -](?!(?:and|or|an?|per|for|in|on|to)\b)[^\W\d]")
_WITH_DECIMAL_COMMA = re.compile(r"\d+(\.\d{3})*,\d\d?")


def with_money_said(text: str, say: Callable[[str], str]) -> str:
    """``say`` is given "3 dollars and 50 cents" for $3.50, and "2 million euros" for €2m."""
    text = _SCALED_RANGE.sub(" to ", text)
    for pattern in (_MARK_FIRST, _MARK_LAST):
        text = pattern.sub(lambda m: say(_in_order(m)) + (" per " if m["per"] else ""), text)
    return text


def describes_a_noun(amount: re.Match[str]) -> bool:
    before = _ARTICLE.search(amount.string, max(amount.start() - len("an "), 0), amount.start())
    return bool(before and _NOUN.match(amount.string, amount.end()))


def _in_order(money: re.Match[str]) -> str:
    currency, amount = _BY_MARK[money["mark"]], _grouped(money["amount"])
    if describes_a_noun(money):  # A five dollar bill.
        cent = currency.hundredth and (currency.hundredth[0],) * 2
        currency = currency._replace(many=currency.one, hundredth=cent)
    whole, _, fraction = amount.partition(".")
    if money["scale"] or money["upto"]:
        scale = (money["scale"] or "").strip().lower()
        upto = money["upto"] and f"to {_grouped(money['upto'])}"
        words = [amount, upto, _SCALES.get(scale, scale), currency.many]
    elif currency.hundredth and len(fraction) == 2:
        units = [] if whole in ("", "0") and int(fraction) else [_counted(whole, currency[1:3])]
        cents = [_counted(str(int(fraction)), currency.hundredth)] if int(fraction) else []
        words = [" and ".join(units + cents)]
    else:
        words = [_counted(amount, currency[1:3])]
    return " ".join(filter(None, [money["minus"] and "minus", *words]))


def _counted(amount: str, names: tuple[str, str]) -> str:
    return f"{amount or 0} {names[amount != '1']}"


def _grouped(amount: str) -> str:
    """With commas between the thousands, without which 1984 would be read as a year."""
    if _WITH_DECIMAL_COMMA.fullmatch(amount):
        amount = amount.replace(".", "").replace(",", ".")
    whole, point, fraction = amount.partition(".")
    digits = whole.replace(",", "")
    return f"{int(digits):,}{point}{fraction}" if 0 < len(digits) < 16 else amount
