"""Units and currencies by name, from the Unicode CLDR. eSpeak spells most, and drops some."""

import re
from decimal import Decimal
from functools import cache

from tilepass.text.money import describes_a_noun
from tilepass.text.numbers import cldr_name, locale_of

_UNITS = {
    **{"km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter"},
    **{"μm": "micrometer", "nm": "nanometer", "ft": "foot", "ha": "hectare"},
    **{"km²": "square-kilometer", "m²": "square-meter", "cm²": "square-centimeter"},
    **{"ft²": "square-foot", "m³": "cubic-meter", "cm³": "cubic-centimeter"},
    **{"l": "liter", "L": "liter", "ml": "milliliter", "mL": "milliliter", "cl": "centiliter"},
    **{"dl": "deciliter", "tbsp": "tablespoon", "tsp": "teaspoon", "oz": "ounce"},
    **{"kg": "kilogram", "g": "gram", "mg": "milligram", "μg": "microgram", "lb": "pound"},
    **{"lbs": "pound", "h": "hour", "hr": "hour", "hrs": "hour", "min": "minute"},
    **{"mins": "minute", "s": "second", "sec": "second", "ms": "millisecond"},
    **{"μs": "microsecond", "ns": "nanosecond", "km/h": "kilometer-per-hour"},
    **{"mph": "mile-per-hour", "m/s": "meter-per-second", "m/s²": "meter-per-square-second"},
    **{"°C": "celsius", "°F": "fahrenheit", "°": "degree", "‰": "permille"},
    **{"kB": "kilobyte", "KB": "kilobyte", "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte"},
    **{"Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz"},
    **{"V": "volt", "mA": "milliampere", "Ω": "ohm", "W": "watt", "kW": "kilowatt"},
    **{"MW": "megawatt", "GW": "gigawatt", "kWh": "kilowatt-hour", "kJ": "kilojoule"},
    **{"kcal": "kilocalorie", "hPa": "hectopascal", "kPa": "kilopascal"},
}
_WORDS_ELSEWHERE = ("s", "ha", "sec")  # Outside English, these follow a number as words.
_DEGREE_MARKS_ORDINALS = ("es", "it", "pt")
_NEEDS_A_SPACE = ("s", "m")  # The 1990s, and 5m people.
_CURRENCIES = {
    **{"€": "EUR", "£": "GBP", "¥": "JPY", "₽": "RUB", "₴": "UAH", "₹": "INR", "₺": "TRY"},
    **{"₩": "KRW", "₪": "ILS", "₫": "VND", "฿": "THB", "zł": "PLN", "Kč": "CZK", "R$": "BRL"},
    **{"US$": "USD", "USD": "USD", "EUR": "EUR", "GBP": "GBP", "CHF": "CHF"},
    "$": "",  # Many currencies have this sign, so it is left to eSpeak.
}
_CHINESE_CURRENCIES = {"¥": "CNY", "$": "USD"}
_AMOUNT = r"(?<![\d.,])(?<![A-Za-z])(?P<amount>(?:\d++(?:[.,]\d++)*+ ?[-–] ?)?\d++(?:[.,]\d++)*+)"
_UNIT_TWICE = re.compile(r"(?<=\d) ?([A-Za-z°]{1,3})(?= ?[-–] ?[\d.,]+ ?\1(?!\w))")
_SIGN = "|".join(map(re.escape, sorted(_CURRENCIES, key=len, reverse=True)))
_SIGN_FIRST = re.compile(rf"(?<![A-Za-z\d])(?<!\d )(?P<sign>{_SIGN}) ?(\d+(?:[.,]\d+)*)")
_SIGN_LAST = re.compile(rf"(?:{_AMOUNT} ?|(?<![A-Za-z]))(?P<sign>{_SIGN})(?![A-Za-z])")


def with_units_said(text: str, language: str) -> str:
    from babel.units import format_compound_unit, format_unit

    if not (locale := locale_of(language)) or not re.search(r"\d", text):
        return text
    units, pattern = _units_of(language)

    def said(measure: re.Match[str]) -> str:
        if measure["unit"] in _NEEDS_A_SPACE and not measure["space"]:
            return measure[0]
        is_adjective = locale.language == "en" and describes_a_noun(measure)  # A 5 km run.
        count = 1 if is_adjective else _count(measure["amount"])
        unit = units[measure["unit"]]
        named = format_unit(count, unit, "long", "0.#", locale)
        if measure["per"]:
            per = units[measure["per"]]
            named = format_compound_unit(count, unit, 1, per, "long", "0.#", locale) or named
        words = " ".join(re.sub(r"\d[\d.,]*", measure["amount"], named, count=1).split())
        return words + " " * (measure["unit"] == "°")  # 45°N

    text = _UNIT_TWICE.sub(
        lambda m: "" if m[1] in units and m[0] != "s" else m[0], text
    )  # 5 kg-10 kg
    return pattern.sub(said, text)


@cache
def _units_of(language: str) -> tuple[dict[str, str], re.Pattern[str]]:
    """The symbols above, and those in the language's own script, such as км."""
    from babel.units import format_unit

    units = dict(_UNITS)
    if cldr_name(language) != "en":
        for symbol in _WORDS_ELSEWHERE:
            del units[symbol]
    if cldr_name(language) in _DEGREE_MARKS_ORDINALS:
        del units["°"]
    for unit in _UNITS.values():
        own = format_unit(5, unit, "short", locale=locale_of(language)).removeprefix("5").strip()
        if re.fullmatch("[а-я]{2,3}(/[а-я]+)?[²³]?|[мл][²³]?", own, re.IGNORECASE):
            units[own] = unit
    symbols = "|".join(map(re.escape, sorted(units, key=len, reverse=True)))
    after = rf"(?:/(?P<per>{symbols}))?(?:(?<=°)(?=[NSEW]\b|\d)|(?![A-Za-zÀ-ӿ\d²³'°-]|\.\w))"
    return units, re.compile(rf"{_AMOUNT}(?P<space> ?)(?P<unit>{symbols}){after}")


def with_currencies_said(text: str, language: str) -> str:
    """The name follows the amount. English has rules of its own, in money.py."""
    from babel.numbers import get_currency_name

    if not (locale := locale_of(language)):
        return text
    codes = _CURRENCIES | (_CHINESE_CURRENCIES if locale.language == "zh" else {})

    def said(money: re.Match[str]) -> str:
        amount, code = money["amount"] or "", codes[money["sign"]]
        name = get_currency_name(code, _count(amount or "5"), locale) if code else money["sign"]
        return f"{amount} {name}"

    return _SIGN_LAST.sub(said, _SIGN_FIRST.sub(r"\2 \g<sign>", text))


def _count(amount: str) -> int | Decimal:
    """A number that takes the same plural as ``amount``, which may be a range."""
    last = re.split("[-–]", amount)[-1].strip()
    if re.search(r"[.,](?!\d{3}$)\d+$", last):
        return Decimal("2.5")
    return int(re.sub("[.,]", "", last)[-6:])
