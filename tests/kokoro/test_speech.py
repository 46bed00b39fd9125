import json
import wave
from pathlib import Path

import numpy as np
import pytest

import tilepass
from tilepass.kokoro import evaluate as evaluating
from tilepass.kokoro.evaluation import Statistics
from tilepass.kokoro.phonemes import phonemize, vocabulary
from tilepass.kokoro.projection import project
from tilepass.kokoro.synthesis import Synthesiser
from tilepass.speech.corpus import BUILT_IN, read_corpus
from tilepass.speech.splitting import halves
from tilepass.support.cache import cache_root

SHORT = ("--buckets", 64, "--speed", 2)


@pytest.fixture
def two_phrases(tmp_path):
    (tmp_path / "two.csv").write_text("Text;Phonemes\n../<b>Yes</b>;jˈɛs.\nNo;nˈO.\n", "utf-16")
    return tmp_path / "two.csv"


def test_a_real_phrase_is_spoken(af_heart, cli):
    status, out, _ = cli("kokoro", "speak", "Thank you.", "-o", "out.wav", "--json")
    assert (status, json.loads(out)["parts"]) == (
        0,
        [{"phonemes": "θˈæŋk ju.", "frames": 57, "bucket": 64}],
    )
    with wave.open("out.wav") as file:
        assert (file.getframerate(), file.getnchannels(), file.getnframes()) == (
            24_000,
            1,
            57 * 600,
        )
        samples = np.frombuffer(file.readframes(-1), "<i2") / 32768
    assert 0.02 < samples.std() < 0.2 and np.abs(samples[:1200]).max() < 0.01


def test_the_built_in_corpus_has_its_phonemes_and_frames_and_fills_every_bucket(af_heart):
    synthesiser, buckets = Synthesiser(af_heart, 1, 16, False, [64, 96, 128, 160], None), set()
    for record in map(json.loads, BUILT_IN.read_text("utf-8").splitlines()):
        (part,) = synthesiser.parts(phonemize(record["text"]))
        assert (part.phonemes, part.frames) == (record["phonemes"], record["frames"])
        buckets.add(part.bucket)
    assert buckets == {64, 96, 128, 160}


def test_long_text_is_split_at_sentence_ends_and_nothing_is_lost(af_heart):
    sentences = [phrase.phonemes for phrase in read_corpus()[5:]] * 3
    parts = Synthesiser(af_heart, 1, 16, False, [160], None).parts(" ".join(sentences))
    assert [part.phonemes for part in parts] == sentences


def test_where_a_phrase_is_cut():
    assert halves("a. b c, d e f") == ("a.", "b c, d e f")
    assert halves("a b c, d e f g h.") == ("a b c,", "d e f g h.")
    assert halves("aa bb cc dd.") == ("aa bb", "cc dd.")
    with pytest.raises(tilepass.BadInput, match="no place to split"):
        halves("aaaa.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "text is empty"),
        (["?!"], "only punctuation"),
        ([], "either a text or --phonemes"),
        (["--phonemes", "gˈʊd #"], "'g' (U+0067), '#'"),
        (["hi", "--voice", "short.bin"], "it has 5 bytes"),
        (["hi", "--voice", "nan.bin"], "zero, huge or NaN"),
        (["hi", "--voice", "missing.bin"], "Cannot read"),
        (["hi", "--speed", "0"], "--speed"),
        (["hi", "--tile", "16", "--tuned"], "--tile or --tuned"),
    ],
)
def test_bad_input(kokoro, cli, arguments, message):
    Path("short.bin").write_text("hello")
    np.full((510, 256), np.nan, "f4").tofile("nan.bin")
    status, _, err = cli("kokoro", "speak", *arguments, "-o", "out.wav")
    assert status == 2 and message in err and not Path("out.wav").exists()


def test_eval_gives_both_verdicts_and_resumes(any_voice, cli, two_phrases, monkeypatch):
    command = ("kokoro", "eval", two_phrases, "--voice", any_voice, *SHORT, "-o", "run", "--json")
    scored, score = [], evaluating.score

    def interrupted_once(text, *rest):
        scored.append(text)
        if len(scored) == 2:
            raise KeyboardInterrupt
        return score(text, *rest)

    monkeypatch.setattr(evaluating, "score", interrupted_once)
    assert cli(*command)[0] == 2
    status, out, _ = cli(*command)
    result = json.loads(out)
    assert (status, result["source"], scored) == (0, "cpu", ["../<b>Yes</b>", "No", "No"])
    for phrase in result["phrases"]:
        assert phrase["bit_exact"] and 100 < phrase["snr_db"] < 300
        assert phrase["padding_waste"] == 1 - phrase["frames"] / 64
        assert phrase["untiled"]["rtf"] or phrase["untiled"]["reason"]
    assert {file.name for file in Path("run").iterdir()} == {
        "001-b-Yes-b.wav",
        "002-No.wav",
        "results.json",
    }
    page = tilepass.report("run/results.json", "page.html")
    assert page.count("<audio") == 2 and "<b>Yes" not in page


def test_a_fresh_eval_does_not_resume(any_voice, cli, two_phrases, monkeypatch):
    command = ("kokoro", "eval", two_phrases, "--voice", any_voice, *SHORT, "--on", "projection")
    scored, score = [], evaluating.score

    def interrupted_twice(text, *rest):
        scored.append(text)
        if len(scored) > 1:
            raise KeyboardInterrupt
        return score(text, *rest)

    monkeypatch.setattr(evaluating, "score", interrupted_twice)
    assert cli(*command)[0] == cli(*command, "--fresh")[0] == 2
    assert scored == ["../<b>Yes</b>", "No", "../<b>Yes</b>"]


def test_eval_on_a_device_speaks_with_the_devices_output(
    kokoro, any_voice, two_phrases, request, tmp_path, monkeypatch
):
    vocabulary()  # Fetched now, since afterwards only the test's server can be reached.
    shared_cache = str(cache_root())
    hub = request.getfixturevalue("hub")
    monkeypatch.setenv("TILEPASS_CACHE", shared_cache)
    options = {"voice": any_voice, "speed": 2, "buckets": [64], "model": kokoro}
    result = evaluating.evaluate(two_phrases, on="hub", folder=tmp_path / "run", **options)
    assert len(hub.submitted("inference_job")) == 2 and not result.failures
    assert (result.source, result.end_to_end_source) == ("device", "projection")
    for phrase in result.phrases:
        assert phrase.rewritten.rtf == pytest.approx(2.0 / (25 * phrase.frames))
        assert 30 < phrase.target_snr_db < 90 < phrase.snr_db  # The server rounds to fp16.
    assert "0.372" in tilepass.report(result) and "0.29" in tilepass.report(result)
    evaluating.evaluate(two_phrases, on="hub", folder=tmp_path / "run", fresh=True, **options)
    assert (len(hub.submitted("compile_job")), len(hub.submitted("inference_job"))) == (2, 4)


def test_projection_gives_the_published_figures():
    projected = [row.projected_rtf for row in project().rows]
    assert projected == pytest.approx([0.141, 0.160, 0.238, 0.227, 0.245], abs=0.002)
    assert project(mean_rtf=0.372, share=0.7).rows[0].projected_rtf == pytest.approx(
        0.284, abs=0.002
    )


def test_corpus_statistics():
    assert Statistics.of([1, 2, 3, 4, 10]) == Statistics(5, 4, 3, pytest.approx(8.8))


def test_eval_as_a_projection_names_its_source(any_voice, cli, tmp_path):
    (tmp_path / "one.txt").write_text("No.")
    command = ("kokoro", "eval", "one.txt", "--voice", any_voice, *SHORT, "--on", "projection")
    result = json.loads(cli(*command, "--share", 0.5, "--speed-up", 2, "--json")[1])
    (phrase,) = result["phrases"]
    assert result["source"] == result["end_to_end_source"] == "projection"
    assert (phrase["untiled"]["ms"], phrase["rewritten"]["ms"]) == pytest.approx((342.4, 256.8))
    assert "MansfieldPlumbing" in result["notes"][0]
