import pytest

from tilepass import BadInput
from tilepass.text.markup import GLUE
from tilepass.text.sentences import sentences
from tilepass.text.splitting import halves


def said(text, language="en-us"):
    return " | ".join(sentences(text, language)).replace(GLUE, " ")


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Pay $45.", "Pay forty five dollars."),
        ("£1.01 or €0.50", "one pound and one penny or fifty cents"),
        ("$1984", "one thousand nine hundred and eighty four dollars"),
        ("¥500, ₹75, CHF 2", "five hundred yen, seventy five rupees, two Swiss francs"),
        ("$2.5bn and $10k", "two point five billion dollars and ten thousand dollars"),
        ("12,50 € or 20 GBP", "twelve euros and fifty cents or twenty pounds"),
        ("$5-$10/hour", "five to ten dollars per hour"),
        ("A $5 bill, a €0.50 fee", "A five dollar bill, a fifty cent fee"),
        ("Sofa $5 today, a $2m deal", "Sofa five dollars today, a two million dollar deal"),
        ("Shop #4 is open 24/7.", "Shop number four is open twenty four seven."),
        ("He is 5'11\" tall", "He is five foot eleven tall"),
        ("In 1984, not the 1990s", "In nineteen eighty four, not the nineteen nineties"),
        ("On March 3, 2024", "On march third twenty twenty four"),
        ("At 3:45 p.m. Then go.", "At three forty five PM. | Then go."),
        ("The 22nd", "The twenty second"),
        ("Prof. Kay met Mrs. Li", "Professor Kay met Missus Li"),
        ("See St. John on Baker St. today", "See Saint John on Baker Street today"),
        ("Pears, etc. are no. 5, etc. Go.", "Pears, et cetera are number five, et cetera. | Go."),
        ("Henry VIII, Chapter IV", "Henry the eighth, Chapter four"),
        ("J. K. Rowling", "J K Rowling"),
        ("Sat. at 2.0.1", "Saturday at two point zero point one"),
        ("Wait--no - ٣ cats", "Wait — no — three cats"),
        ("He sat in the sun. They were wed.", "He sat in the sun. | They were wed."),
        ("A wrapped\nline\n\nA paragraph", "A wrapped line. | A paragraph."),
        ("The aﬃx, \x1b[32mｇｏ\x1b[0m", "The affix, go"),
        ("See [the map](https://a.b/c).", "See the map."),
        ("Ask [Dr. 5](/fˈIv. ˈO/) now.", "Ask [Dr. 5](/fˈIv. ˈO/) now."),
    ],
)
def test_how_it_is_said(written, spoken):
    assert said(written) == spoken


def test_a_british_date_has_its_day_first():
    assert said("03/04/2021").startswith("march fourth")
    assert said("03/04/2021", "en-gb").startswith("april third")


@pytest.mark.parametrize(
    "text", ["天气", "Say привет", "こんにちは", "λόγος", "مرحبا", "[Zoe](/zˈO)", "[Zoe](/zˈO/"]
)
def test_what_cannot_be_read_is_refused(text):
    with pytest.raises(BadInput, match="--phonemes"):
        said(text)


def test_accents_a_greek_letter_and_marked_up_script_are_read():
    assert said("Zoë’s π, [東京](/tˈOkiO/)") == "Zoë's π, [東京](/tˈOkiO/)"


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("so we met Dr. Mary van Lee at a fair", "Doctor Mary van Lee"),
        ("we all paid him $145.50 for a new coat", "one hundred and forty five dollars and fifty"),
        ("we all ring 555-123-4567 when we can", "five five five, one two three, four five six"),
        ("we saw [New York, NY](/nu jɔɹk, ɛn wI/) by day", "[New York, NY](/nu jɔɹk, ɛn wI/)"),
    ],
)
def test_a_cut_spares_names_numbers_and_markup(text, whole):
    (sentence,) = sentences(text, "en-us")
    assert any(whole in half.replace(GLUE, " ") for half in halves(sentence))


def test_a_number_too_long_by_itself_is_cut_with_a_warning(caplog):
    assert halves(GLUE.join(["one", "two"])) == ("one", "two") and "name or number" in caplog.text
