import json
import shutil
import subprocess
import sys
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tilepass import BadInput
from tilepass.model.runtime import LaidOut, cpu_session, run
from tilepass.runner import TooLong
from tilepass.speech.speak import open_speaker, speak
from tilepass.text.splitting import halves

TEXT = "We met Dr. Lee, and then we all went back home. Pay $45."


def samples(path):
    with wave.open(str(path)) as file:
        assert file.getframerate() == 16000
        return np.frombuffer(file.readframes(-1), "<i2") / 32767


def test_the_wav_is_what_the_stock_model_says(package, tiny_voice, cli):
    status, out, _ = cli(
        "speak", package, TEXT, "--voice", "bo", "--noise", 0, "-o", "a.wav", "--json"
    )
    parts = json.loads(out)["parts"]
    assert status == 0 and [part["sizes"] for part in parts] == [[64, 64], [64]]
    front, stock = (
        open_speaker(package, voice="bo", noise=0).front,
        cpu_session(LaidOut(tiny_voice)),
    )
    expected = [run(stock, front.feeds(part["phonemes"]))["output"].ravel() for part in parts]
    assert np.abs(samples("a.wav") - np.concatenate(expected)).max() < 1e-4 < samples("a.wav").std()
    Path("text.txt").write_text(TEXT.replace(", ", ",\r\n"), "utf-16")
    cli("speak", package, "--file", "text.txt", "--voice", 1, "--noise", 0, "-o", "b.wav")
    cli("speak", package, TEXT, "--noise", 0, "-o", "ann.wav")
    cli("speak", package, TEXT, "--voice", "bo", "-o", "noisy.wav")
    same = [np.array_equal(samples("a.wav"), samples(f"{n}.wav")) for n in ("b", "ann", "noisy")]
    assert same == [True, False, False]


def test_a_pipe_gets_the_same_wav_and_stderr_the_summary(package, cli):
    command = ["speak", str(package), TEXT, "--noise", "0", "-o"]
    assert cli(*command, "./-.wav")[0] == 0
    piped = subprocess.run([sys.executable, "-m", "tilepass", *command, "-"], capture_output=True)
    assert piped.returncode == 0 and piped.stdout == Path("-.wav").read_bytes()
    assert b"standard output" in piped.stderr and not Path("-").exists()


@pytest.mark.parametrize("name", ["out.mp3", "out.FLAC", "out.wav.gz", "notes.txt"])
def test_a_name_that_promises_another_format_is_refused(package, cli, name):
    status, _, err = cli("speak", package, "Hi", "-o", name)
    assert status == 2 and "End it in .wav" in err and not Path(name).exists()


def test_where_a_phrase_is_cut():
    assert halves("a. b c, d e f") == ("a.", "b c, d e f")
    assert halves("a b c, d e f g h.") == ("a b c,", "d e f g h.")
    assert halves("aa bb cc dd.") == ("aa bb", "cc dd.")
    with pytest.raises(BadInput, match="no place to split"):
        halves("aaaa.")


def test_audio_comes_before_the_rest_of_the_text_is_phonemized(package):
    speaker = open_speaker(package)
    utterances = speaker.front.read(TEXT)
    first = next(speaker.chunks(utterances))
    assert 0 < len(first.samples) <= 64 * 8 and next(utterances).phonemes.startswith("pˈeɪ")


def test_what_is_too_long_for_a_package_is_cut_at_its_comma(package, monkeypatch):
    speaker = open_speaker(package)
    stream = speaker.runner.stream

    def limited(feeds, host_fallback):
        if feeds["input"].size > 80:
            raise TooLong("npu", feeds["input"].size, 80)
        yield from stream(feeds)

    monkeypatch.setattr(speaker.runner, "stream", limited)
    said = [chunk.phonemes for chunk in speaker.chunks(speaker.front.read(TEXT)) if chunk.phonemes]
    assert len(said) == 3 and said[0].endswith("dˈɑːktɚ lˈiː,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a text or --phonemes"),
        (["Hi. 天气"], "--phonemes"),
        (["Hi. Then [a](/#/)."], "no phoneme '#'"),
        (["Hi", "--voice", "cy"], "ann, bo"),
        (["Hi", "--speed", "nan"], "--speed"),
        (["Hi", "--chip", "sm8750"], "no binary for sm8750"),
    ],
)
def test_bad_input_leaves_an_earlier_wav_as_it_was(package, cli, arguments, message):
    Path("out.wav").write_text("earlier")
    status, _, err = cli("speak", package, *arguments, "-o", "out.wav")
    assert status == 2 and message in err
    assert [file.read_text() for file in Path().iterdir()] == ["earlier"]


def test_a_package_without_a_recipe_points_to_run(package, cli):
    plain = shutil.copytree(package, Path("plain"))
    without = replace(open_speaker(package).runner.package, recipe=None)
    (plain / "package.json").write_text(without.to_json())
    status, _, err = cli("speak", plain, "Hi", "-o", "out.wav")
    assert status == 2 and "tilepass run" in err


def test_a_json_file_of_another_model_is_refused(tiny_voice, cli):
    shutil.copy(tiny_voice, "one.onnx")
    config = json.loads(tiny_voice.with_suffix(".onnx.json").read_text()) | {"num_speakers": 1}
    Path("one.json").write_text(json.dumps(config))
    status, _, err = cli("piper", "build", "one.onnx", "-o", "package")
    assert status == 2 and "num_speakers 1" in err


def test_a_break_is_silence_of_its_time(package, tmp_path):
    text = '<break time="250ms"/>Ready. <break time="2s"/> Go.'
    spoken = speak(package, text, output=tmp_path / "a.wav", speed=2)
    pauses = [part.samples / spoken.sample_rate for part in spoken.parts if not part.phonemes]
    assert pauses == [0.25, 2] and len(spoken.parts) == 4
    with wave.open(str(tmp_path / "a.wav")) as wav:
        assert not any(wav.readframes(4000)) and any(wav.readframes(spoken.parts[1].samples))
