import pytest

from tilepass import BadInput
from tilepass.kokoro.phonemes import phonemize


@pytest.mark.parametrize(
    ("text", "voice", "phonemes"),
    [
        ("Hard water.", "af_heart", "hˈɑɹd wˈɔTəɹ."),
        ("Hard water.", "bf_emma", "hˈɑːd wˈɔːtə."),
        ("Go there.", "bm_george", "ɡˌQ ðˈɛː."),
        ("arrived", "", "əɹˈIvd"),
        ("idea", "", "Idˈiə"),
        ("A [Zoe](/zˈO/), a [cat](-2).", "", "ə zˈO, ə kæt."),
        ('It is a "cat".', "", 'ɪT ɪz ə "kˈæt".'),
    ],
)
def test_phonemes(kokoro, text, voice, phonemes):
    assert phonemize(text, voice) == phonemes


def test_markup_is_checked_like_any_phonemes(kokoro):
    with pytest.raises(BadInput, match="no phoneme 'g'"):
        phonemize("[go](/gO/)")


def test_a_voice_of_another_language_is_warned_about(kokoro, caplog):
    assert phonemize("No.", "ef_dora") == "nˈO." and "--phonemes" in caplog.text
