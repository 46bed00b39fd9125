"""A voice gets the ids that Piper's own library gives it."""

import pytest

from tilepass import BadInput
from tilepass.piper import frontend
from tilepass.piper.frontend import PiperFrontEnd
from tilepass.piper.voices import Config
from tilepass.support.wheels import is_windows_on_arm

if is_windows_on_arm():
    pytest.skip("Piper's library has no wheel for Windows on Arm.", allow_module_level=True)

from piper import PiperConfig, PiperVoice, phonemize_chinese
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

ENGLISH = [
    "My day, now: the boy goes out; why? Nobody knows!",
    '"It is a cat," she said (twice) — and left. A well-known actor\'s idea.',
    "The birch canoe slid on the smooth planks. Is it far to the old harbour?",
]
TEXTS = [
    *((voice, text) for voice in ("en-us", "en") for text in ENGLISH),
    ("en-us", "Say [[ bˈætmæn ]] now, or [[ ɡˈoʊ ]] then. Buy these:"),
    ("de", "Das ist z.B. ein schöner Tag, d.h. gut. Möchtest du 25000 Äpfel?"),
    ("fr", "Où est l'hôtel, s'il vous plaît ? Les enfants ont 3,5 ans."),
    ("es", "¿Cómo estás, señor? ¡Muy bien! Tengo 21 años."),
    ("it", "Perché no? L'acqua è fredda, però."),
    ("pt-br", "Não, obrigado. A ação é amanhã?"),
    ("nl", "Goedemorgen, hoe gaat het? 's Avonds regent het."),
    ("pl", "Zażółć gęślą jaźń, proszę. Czy to już?"),
    ("cs", "Příliš žluťoučký kůň, že? Ano."),
    ("sv", "Sju sjuka sjömän, säger du? Ja."),
    ("tr", "Günaydın, nasılsınız? İyiyim."),
    ("el", "Καλημέρα, φίλε. Είναι ωραία μέρα!"),
    ("ru", "Привет, как дела? Всё хорошо."),
    ("uk", "Доброго ранку, пане. Це м'яч?"),
    ("vi", "Xin chào, bạn khỏe không? Tôi khỏe."),
    ("ar", "نعم، كيف حالك؟ ذهب الولد إلى المدرسة."),
    ("fa", "سلام، حال شما چطور است؟ من می‌روم."),
    ("hi", "नमस्ते, आप कैसे हैं? ठीक हूँ."),
    ("cmn", "老师是中国人"),
]


def voice_file(voice="en-us", **fields):
    return {
        "audio": {"sample_rate": 22050},
        "espeak": {"voice": voice},
        "num_symbols": 256,
        "num_speakers": 1,
        "phoneme_id_map": DEFAULT_PHONEME_ID_MAP,
    } | fields


def front_end(fields):
    return PiperFrontEnd(Config.of(fields, "voice.json"))


def ours(fields, text):
    front = front_end(fields)
    return [front.feeds(one.phonemes)["input"][0].tolist() for one in front.read(text)]


def pipers(fields, text):
    voice = PiperVoice(None, PiperConfig.from_dict(fields))
    return [voice.phonemes_to_ids(sentence) for sentence in voice.phonemize(text)]


@pytest.mark.parametrize(("voice", "text"), TEXTS)
def test_the_ids_are_pipers(voice, text):
    assert ours(voice_file(voice), text) == pipers(voice_file(voice), text)


@pytest.mark.parametrize("text", ENGLISH)
def test_english_has_pipers_ids_where_the_library_has_no_wheel(monkeypatch, text):
    monkeypatch.setattr(frontend, "is_windows_on_arm", lambda: True)
    monkeypatch.setattr(frontend, "find_spec", lambda name: None)
    # The library's newer eSpeak writes a glide between two vowels.
    ids = {symbol: index for symbol, index in DEFAULT_PHONEME_ID_MAP.items() if symbol != "ʲ"}
    fields = voice_file(phoneme_id_map=ids)
    assert ours(fields, text) == pipers(fields, text)


def test_only_the_vowel_clusters_that_a_voice_names_are_merged():
    fields = voice_file(vowel_clusters=[["a", "ɪ"]])
    (ids,) = ours(fields, "My day.")
    assert [ids] == pipers(fields, "My day.")
    assert DEFAULT_PHONEME_ID_MAP["aɪ"][0] in ids and DEFAULT_PHONEME_ID_MAP["eɪ"][0] not in ids


@pytest.mark.parametrize(
    ("voice", "written", "plain"),
    [
        ("hi", "यह घर है। वह है।", "यह घर है. वह है."),
        ("cmn", "你好，老师。是吗？", "你好, 老师. 是吗?"),
        ("en-us", "No… not yet... go…", "No, not yet, go."),
        ("de", "Obst, z. B. Birnen.", "Obst, z.B Birnen."),
    ],
)
def test_marks_that_the_library_misreads_are_mended_first(voice, written, plain):
    assert ours(voice_file(voice), written) == pipers(voice_file(voice), plain)


def test_a_voice_of_letters_gets_small_ones_and_numbers_in_words():
    letters = {symbol: [n] for n, symbol in enumerate("_^$ ,.авдийкмнот\u0306")}
    fields = voice_file("uk", phoneme_type="text", phoneme_id_map=letters)
    assert ours(fields, "Мий, 2 коти.") == pipers(fields, "мий, два коти.")
    with pytest.raises(BadInput, match="no sound for k, o"):
        ours(fields, "Кит ok")


def test_a_hebrew_voice_gets_its_vowels_from_the_library():
    fields = voice_file("he", phoneme_type="hebrew")
    assert ours(fields, "שלום עולם") == pipers(fields, "שלום עולם")


def test_a_pinyin_voice_is_padded_after_each_syllable():
    ids = phonemize_chinese.PHONEME_TO_ID
    front = front_end(voice_file("cmn", phoneme_type="pinyin", phoneme_id_map=ids))
    symbols = ["zh", "ong", "1", "g", "uo", "2", "，", "Ø", "ai", "4", "n", "i", "3", "。"]
    given = front.feeds(front.checked("zhong1guo2，ai4ni3。"))["input"][0].tolist()
    assert given == phonemize_chinese.phonemes_to_ids(symbols, ids)


def test_text_for_a_pinyin_voice_is_refused_before_any_download(monkeypatch):
    monkeypatch.setattr(phonemize_chinese, "download_model", pytest.fail)
    with pytest.raises(BadInput, match=r"pinyin phonemes.*--phonemes"):
        ours(voice_file("cmn", phoneme_type="pinyin"), "你好")


def test_the_name_of_pipers_enum_is_a_phoneme_type():
    assert ours(voice_file(phoneme_type="PhonemeType.ESPEAK"), "Hi.") == pipers(voice_file(), "Hi.")


def test_a_language_that_espeak_lacks_is_named():
    with pytest.raises(BadInput, match="eSpeak voice 'zz'"):
        ours(voice_file("zz"), "Hi.")
