"""What people and language models type keeps its meaning, and its layout becomes pauses."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilepass import BadInput
from tilepass.text import english, layout
from tilepass.text.markup import GLUE
from tilepass.text.sentences import sentences

NUMBERS = {
    "25000 people": "twenty five thousand people",
    "1 000 000": "one million",
    "1\u202f000\u202f000": "one million",
    "1'000'000 or 1_000_000": "one million or one million",
    "1.000.000": "one million",
    "12,00,000": "one million two hundred thousand",
    "12 500 people": "twelve thousand five hundred people",
    "on May 5 300 came": "on may fifth three hundred came",
    "٢٥٠٠٠ or ２５０００": "twenty five thousand or twenty five thousand",
    "1,000,000,000,000,000,000,000,000": "one septillion",
    "$ 1 000": "one thousand dollars",
    "10k or 1.5M": "ten thousand or one point five M",
    "CA, NY 10001, code 00700": "CA, NY one zero zero zero one, code zero zero seven zero zero",
    "Order 48213": "Order four eight two one three",
    "Order 25000 copies": "Order twenty five thousand copies",
    "+44 20 7946": "plus four four, two zero, seven nine four six",
    "555-1234": "five five five, one two three four",
    "10⁶": "ten to the power of six",
    "10^-3": "ten to the power of minus three",
    "2**10": "two to the power of ten",
    "1e-5": "one times ten to the power of minus five",
    "6.02×10²³": "six point zero two times ten to the power of twenty three",
    "E = mc²": "E equals m c squared",
    "The claim¹ holds": "The claim one holds",
    "H₂O, CO₂": "H two O, CO two",
    "Take 5, OK?": "Take five, OK?",
    "25000/day": "twenty five thousand slash day",
    "50 MB/s at 45°N": "fifty megabytes per second at forty five degrees N",
    "£5m-£10m": "five million pounds to ten million pounds",
    "x² - 3y - 1 = -z": "x squared minus three y minus one equals minus z",
    "10-20 items = ok": "ten to twenty items equals ok",
    "1½ cups or ⅞": "one and a half cups or seven eighths",
    "120/80": "one hundred and twenty slash eighty",
    "4.5/5": "four point five slash five",
    "2.5-3.5": "two point five to three point five",
    "1990–95": "nineteen ninety to ninety five",
    "3rd-5th": "third to fifth",
    "5 kg-10 kg": "five to ten kilograms",
    "−5, –5, -25000": "minus five, minus five, minus twenty five thousand",
    "5-3=2": "five minus three equals two",
    "2*3*4": "two times three times four",
    "±2": "plus or minus two",
    "~5 min": "about five minutes",
    ">5 but <= 9": "greater than five but less than or equal to nine",
    "x != y": "x is not equal to y",
    "5 → 10": "five to ten",
    "640x480, 10x faster": "six hundred and forty by four hundred and eighty, ten times faster",
    "5 km/h, 10 ms, 1 GB": "five kilometers per hour, ten milliseconds, one gigabyte",
    "9.8 m/s²": "nine point eight meters per second squared",
    "a 5 km run": "a five kilometer run",
    "1,5 kg": "one point five kilograms",
    "v2.0": "version two point zero",
    "2024-03-03T10:15:00Z": "march third twenty twenty four at ten fifteen UTC",
}
LAYOUT = {
    "Steps:\n1. Open it\n2. Wait": "Steps: | one: Open it. | two: Wait.",
    "Then\r\n4) Open it\r\nb) Wait": "Then. | four: Open it. | b: Wait.",
    "- milk\n  - oat\n* rice\n• ham": "milk. | oat. | rice. | ham.",
    "- [x] Paid\n- [ ] Sent": "✔ Paid. | Sent.",
    "42.": "forty two.",
    "\ufeff## Start ##\nOpen it": "Start. | Open it.",
    "Title\n=====\n\n---\n> So he\n> said.": "Title. | So he said.",
    "**It** _is_ ~~red~~ `git_log`": "It is red git log",
    "| Item | Cost |\n|---|--:|\n| Tea | $3 |": "Item, Cost. | Tea, three dollars.",
    "```python\nx = y\nstop\n```": "x equals y. | stop.",
    "`m[[i]]`": "m[ [i]]",
    '![A cat](c.png), [docs](/docs/x), [it](http://a.b/c_(d) "t")': "A cat, docs, it",
    "See [this][r].\n\n[r]: https://x.org": "See this.",
    "[Ann]: Hello": "[Ann]: Hello",
    "Tom &amp; <b>Zo&euml;</b><br>Go<!-- no -->": "Tom and Zoë. | Go.",
    "A List<String> of <your name>": "A List String of your name",
    "if x<y and z>w": "if x less than y and z greater than w",
    r"$\pi r^2$ or \(\frac{1}{2}\)": "pi r squared or one half",
    r"$$x_1 \le \sqrt{y}$$": "x one less than or equal to the square root of y",
    "$5 and $10": "five dollars and ten dollars",
    "It was said by\nDickens, a well-\nknown man.": "It was said by Dickens, a well-known man.",
    "Roses are red\nViolets are blue": "Roses are red. | Violets are blue.",
    "Name: Bob\nCity: Paris.": "Name: Bob. | City: Paris.",
    "milk\nbread": "milk. | bread.",
    "List\nWe need many things today.": "List. | We need many things today.",
    "    Indented prose that\n    goes on.": "Indented prose that goes on.",
    "Good 👍 ✓": "Good 👍 ✔",
}
TELEPHONES = {
    "At 321 555-0142.": "At three two one, five five five, zero one four two.",
    "(321)555 0142": "three two one, five five five, zero one four two",
    "1 800 555 0199": "one, eight zero zero, five five five, zero one nine nine",
    "+44 (0)20 7946": "plus four four, two zero, seven nine four six",
    "07700 900123": "zero seven seven zero zero, nine zero zero one two three",
    "Ring me on 555 1000 ext. 12": "Ring me on five five five, one zero zero zero ext. one two",
    "Call 911": "Call nine one one",
    "Call 1 000 000 people": "Call one million people",
    "100-1000 people": "one hundred to one thousand people",
    "on 03.04.2021 10 came": "on march fourth twenty twenty one ten came",
}
DIVIDED = {
    "nega-\ntive, nega\xad\ntive, nega\ufffetive": "negative, negative, negative",
    "> NEGA- \r\n> TIVE": "NEGATIVE",
    "in-\nter-\n\f\nna-\n  tional": "international",
    "long-\ner and long-\nterm": "longer and long-term",
    "col-\nor, pre-\nand post-war": "color, pre- and post-war",
    "anti-\nAmerican state-of-\nthe-art": "anti-American state-of-the-art",
    "fine-tuned or fine-\ntuned": "fine-tuned or fine-tuned",
}
BRACKETS = {
    "<<Go>>, he said << at once >>.": "“Go”, he said “at once”.",
    ">>Go<< or &lt;&lt;1984&gt;&gt;": "“Go” or “nineteen eighty four”",
    "Read <Catch 22>, <a cat> or ≪Dune≫": "Read Catch twenty two, a cat or “Dune”",
    "Press < Enter > now": "Press Enter now",
    "if cost < cap and gain > loss": "if cost less than cap and gain greater than loss",
    "use <5 or >10": "use less than five or greater than ten",
}
SSML = {
    '<speak>Ready. <break time="2s"/> Go.</speak>': "Ready. | 2.0 | Go.",
    r"<break time=500ms>So <BREAK/> go<break time=\"1s\" />.": "0.5 | So, | 0.5 | go. | 1.0",
    'one <break strength="none"/> breath': "one breath",
    """<?xml version="1.0"?>
    <speak xmlns="http://www.w3.org/2001/10/synthesis"><s>One
    Two</s><s><x:style a='>'>Three</x:style> <new>up</new></s></speak>""": "One Two. | Three up.",
    '<audio src="a.wav"><desc>a cat</desc>Meow</audio><mark name="m"/>': "Meow",
    '<sub alias="water">H2O</sub> is H<sub>2</sub>O': "water is H two O",
    '<say-as interpret-as="characters">ab</say-as>': "A, B",
    '<say-as interpret-as="digits">12</say-as>': "one two",
    '<say-as interpret-as="ordinal">3</say-as>': "third",
    '<say-as interpret-as="date" format="dmy">3/4/2021</say-as>': "april third twenty twenty one",
    "A `<break>` or your <voice>": "A break or your voice",
}
ENGLISH = NUMBERS | LAYOUT | TELEPHONES | DIVIDED | BRACKETS | SSML
ABROAD = [
    ("de", "Ruf 030 1234-56 an", "Ruf 0 3 0, 1 2 3 4, 5 6 an"),
    ("es", "Tel. 912 345 678", "Tel. 9 1 2, 3 4 5, 6 7 8"),
    ("de", "Ein-\nund Aus-\ngang", "Ein- und Ausgang"),
    ("de", "1 000 000 und 1,234.56 und 1.000", "1000000 und 1234,56 und 1000"),
    (
        "de",
        "-5 °C, 10⁶, 5-10 m², 2-1",
        "minus 5 Grad Celsius, 10 hoch 6, 5 bis 10 Quadratmeter, 2-1",
    ),
    ("de", "Es kostet €5. Gut.", "Es kostet 5 Euro. | Gut."),
    ("de", "Obst, z. B. Äpfel. Am 3. Tag.", "Obst, z.B Äpfel. | Am 3. tag."),
    ("de", "Bis 03.04.2021", "Bis 3. april 2021"),
    ("fr", "M. Roy a 1 234,5 € à 14 h 30", "M Roy a 1234,5 euros à 14 heures 30"),
    ("fr", "−5 < 3, le 1ᵉʳ", "moins 5 inférieur à 3, le 1er"),
    ("es", "El Sr. Gil, 1½ kg", "El Sr Gil, 1,5 kilogramos"),
    ("es", "3000000000000000", "tres mil billones"),
    ("ru", "Т.е. это 2 км и 5 €", "Т.е. это 2 километра и 5 евро"),
    ("ru", "2021-04-03", "3 апреля 2021"),
    ("pl", "1. Raz\n2. Dwa", "1: Raz. | 2: Dwa."),
    ("cmn", "有25000人，20%。\n温度-5℃", "有二万五千人, 百分之20. | 温度 负 5摄氏度."),
    ("ar", "٢٠٪ و ٣٫٥", "20 بالمئة و 3.5"),
    ("hi", "यह १,००,००० है।", "यह 1,00,000 है."),
    ("ka", "-5", "minus 5"),
]


def said(text, language="en-us"):
    return " | ".join(map(str, sentences(text, language, None))).replace(GLUE, " ")


@pytest.mark.parametrize(("written", "spoken"), ENGLISH.items())
def test_english(written, spoken):
    assert said(written) == spoken


@pytest.mark.parametrize(("language", "written", "spoken"), ABROAD)
def test_other_languages(language, written, spoken):
    assert said(written, language) == spoken


@pytest.mark.parametrize("time", ["2", "-1s", "soon", "9999s"])
def test_a_pause_of_no_clear_length_is_refused(time):
    with pytest.raises(BadInput, match="Cannot pause"):
        said(f'Go <break time="{time}"/> on')


@pytest.mark.parametrize("start", ["", "3."])
def test_no_digit_of_a_very_long_number_is_lost(start):
    number = start + "1234567897" * 30
    assert said(number).count("seven") == 60
    assert re.findall(r"\d", said(number, "es")) == re.findall(r"\d", number)


PIECES = [*"\n\n  *_`#>|-~$^[]()<&.,:/=\\²½%€", "\r\n", "1. ", "7", "25000", "km", "[[a]]", "**"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8), st.sampled_from(["en-us", "de", "cmn"]))
def test_no_marks_swallow_the_words_around_them(pieces, language):
    try:
        spoken = said(f"Apple {''.join(pieces)} and pear", language)
    except BadInput as error:
        assert "pronunciation" in str(error)
    else:
        assert "apple" in spoken.lower() and "pear" in spoken.lower()


PROSE = [
    *"aAxXkmIV    ,.!?;:'’\"“”()%-",
    "Dr",
    "USD",
    "Rs",
    "may",
    "OK",
    "the ",
    " Lee",
    "3",
    "a.m",
]


@settings(deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PROSE), min_size=1, max_size=8).map("".join))
def test_the_short_ways_for_plain_prose_change_nothing(text):
    quick = layout.blocks(text), english.spoken(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_NO_LAYOUT", re.compile("(?!)"))
        patch.setattr(english, "_ONLY_WORDS", re.compile("(?!)"))
        assert (layout.blocks(text), english.spoken(text)) == quick
