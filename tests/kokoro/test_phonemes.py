import pytest

from tilepass import BadInput
from tilepass.kokoro.phonemes import KokoroReader


def phonemize(text, voice=""):
    return KokoroReader(voice).read_whole(text).phonemes


@pytest.mark.parametrize(
    ("text", "voice", "phonemes"),
    [
        ("Hard water.", "af_heart", "hˈɑɹd wˈɔTəɹ."),
        ("Hard water.", "bf_emma", "hˈɑːd wˈɔːtə."),
        ("Go there.", "bm_george", "ɡˌQ ðˈɛː."),
        ("Mucho gusto.", "ef_dora", "mˈuʧo ɣˈusto."),
        ("Bonjour !", "ff_siwis", "bɔ̃ʒˈuʁ!"),
        ("घर।", "hf_alpha", "ɡʰˈʌɾ."),
        ("Go ✓", "jf_alpha", "ɡˌO hˈɛvi ʧˈɛk mˈɑɹk"),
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
