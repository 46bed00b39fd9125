import json

import pytest

from tilepass import BadInput
from tilepass.piper.frontend import PiperFrontEnd
from tilepass.piper.voices import Config, find_voice

SYMBOLS = "_^$ ,.!?ˈˌːabdefhijklmnoprstuvwzæðŋɐɑɒɔəɚɛɜɡɪɹɾʃʊʌʲθᵻдан"
FIELDS = {
    "audio": {"sample_rate": 16000, "quality": "x_low"},
    "espeak": {"voice": "en-us"},
    "inference": {"noise_scale": 0.5, "length_scale": 1.5, "noise_w": 0.25},
    "phoneme_id_map": {symbol: [index] for index, symbol in enumerate(SYMBOLS)},
}
SPEAKERS = {"num_speakers": 3, "speaker_id_map": {"ann": 0, "bo": 1, "0": 2}}


def front_end(*arguments, **fields):
    return PiperFrontEnd(Config.of(FIELDS | fields, "voice.json"), *arguments)


def phonemes(front, text):
    return [utterance.phonemes for utterance in front.read(text)]


def test_text_becomes_espeaks_phonemes_a_sentence_at_a_time():
    assert phonemes(front_end(), '"Pay $2," he said (twice). Why?! [[ noʊ ]] [go](/ɡuː/).') == [
        "pˈeɪ tˈuː dˈɑːlɚz, hiː sˈɛd twˈaɪs.",
        "wˈaɪ?",
        "noʊ ɡuː.",
    ]
    assert phonemes(front_end(espeak={"voice": "en"}), "Water") == ["wˈɔːtə"]


def test_a_voice_reads_its_own_script_and_no_other():
    russian = {"espeak": {"voice": "ru"}, "language": {"name_native": "Русский"}}
    assert phonemes(front_end(**russian), "да") == ["dˈɑ"]
    assert phonemes(front_end(**russian, phoneme_type="text"), "Да, Анна") == ["да, анна"]
    for front, text in ((front_end(), "да"), (front_end(**russian), "天气")):
        with pytest.raises(BadInput, match="--phonemes"):
            phonemes(front, text)


def test_the_feeds():
    front = front_end(None, 2, 0.5)
    feeds = {name: array.tolist() for name, array in front.feeds("a b").items()}
    assert front.sample_rate == 16000 and feeds == {
        "input": [[1, 0, 11, 0, 3, 0, 12, 0, 2]],
        "input_lengths": [9],
        "scales": [0.25, 0.75, 0.125],
    }


@pytest.mark.parametrize(("speaker", "number"), [(None, 0), ("bo", 1), ("1", 1), ("0", 2)])
def test_a_speaker_goes_by_name_before_number(speaker, number):
    assert front_end(speaker, **SPEAKERS).feeds("a")["sid"].tolist() == [number]


def test_the_voices_default_speaker_is_ours():
    assert front_end(**SPEAKERS, default_speaker_id=1).feeds("a")["sid"].tolist() == [1]
    assert front_end(0, **SPEAKERS, default_speaker_id=1).feeds("a")["sid"].tolist() == [0]
    with pytest.raises(BadInput, match="default_speaker_id"):
        front_end(**SPEAKERS, default_speaker_id=3)


def test_an_american_voice_reads_american_dates_whatever_espeak_calls_it():
    front = front_end(espeak={"voice": "en"}, language={"code": "en_US"})
    assert front.read_whole("03/04/2021").words.startswith("march")


def test_an_unknown_speaker_is_refused():
    with pytest.raises(BadInput, match="from 0 to 2, or a name: ann, bo"):
        front_end("3", **SPEAKERS)
    with pytest.raises(BadInput, match="one speaker"):
        front_end("bo")


@pytest.mark.parametrize("config", ["mine.onnx.json", "mine.json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_voice_is_found_by_either_of_its_files(tmp_path, config, encoding):
    (tmp_path / "mine.onnx").touch()
    (tmp_path / config).write_text(json.dumps(FIELDS, ensure_ascii=False), encoding)
    for given in ("mine.onnx", config):
        voice = find_voice(tmp_path / given)
        assert (voice.model.name, voice.config.audio.sample_rate) == ("mine.onnx", 16000)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no mine.onnx.json beside it"), ("{", "not a Piper voice's"), ("{}", "`audio`")],
)
def test_a_missing_or_wrong_json_file_is_named(tmp_path, content, message):
    (tmp_path / "mine.onnx").touch()
    if content:
        (tmp_path / "mine.onnx.json").write_text(content)
    with pytest.raises(BadInput, match=message):
        find_voice(tmp_path / "mine.onnx")


def test_a_name_that_the_hub_cannot_have_is_refused():
    with pytest.raises(BadInput, match="neither a file nor a name"):
        find_voice("../ljspeech")
