import json
from pathlib import Path

import pytest

import tilepass
from tilepass.runner import Runner
from tilepass.speech import scoring
from tilepass.speech.evaluate import evaluate
from tilepass.targets import measurement

LONG = "We met Dr. Lee, and then we all went back home."


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(measurement, "MAX_SPREAD", float("inf"))  # Tests share their computer.
    (tmp_path / "two.csv").write_text(f'text,phonemes\n<b>Yes</b>,jˈɛs\n"{LONG}",\n', "utf-8")
    return tmp_path / "two.csv"


def test_an_estimate_adds_the_simulators_time_for_each_window(package, corpus, cli):
    status, out, _ = cli("eval", package, corpus, "--on", "estimate", "--keep-stock", "--json")
    result, (graph,) = json.loads(out), Runner(package).package.npu_steps[0].graphs
    sources = [result[name] for name in ("host_source", "npu_source", "source")]
    assert status == 0 and sources == ["cpu", "estimate", "projection"]
    for phrase, windows in zip(result["phrases"], (1, 2), strict=True):
        assert phrase["npu_ms"] == pytest.approx(windows * graph.estimated_ms["sm8550"])
        total = phrase["host_ms"] + phrase["npu_ms"]
        assert phrase["rtf"] == pytest.approx(total / 1000 / phrase["audio_seconds"])
        assert phrase["snr_db"] > 100 and Path("eval/stock", phrase["wav"]).is_file()
    assert 0 < phrase["first_audio_ms"] < total and result["statistics"]["rtf"]["count"] == 2
    page = tilepass.report("eval/results.json", "page.html")
    assert page.count("<audio") == 2 and "<b>Yes" not in page and "NPU RTF (estimate)" in page


def test_the_hosts_time_leaves_out_the_graphs(package, corpus, tmp_path, monkeypatch):
    clock, open_npu = [0.0], Runner.open_npu

    def now():
        clock[0] += 1e-6
        return clock[0]

    def a_second_each(*arguments):
        def run(feeds, inner=open_npu(*arguments)):  # noqa: B008
            clock[0] += 1
            return inner(feeds)

        return run

    monkeypatch.setattr(scoring.time, "perf_counter", now)
    monkeypatch.setattr(Runner, "open_npu", a_second_each)
    result = evaluate(package, corpus, folder=tmp_path)
    long = result.phrases[1]
    assert result.source == result.npu_source == "cpu"
    assert (long.host_ms, long.npu_ms, long.first_audio_ms) == pytest.approx((0, 2000, 1000), abs=1)


def test_the_emulators_audio_is_judged(package, corpus, cli):
    command = ("eval", package, corpus, "--on", "emulator")
    status, out, _ = cli(*command, "--json")
    assert status == 0 and all(40 < one["snr_db"] < 90 for one in json.loads(out)["phrases"])
    status, out, err = cli(*command, "--min-snr", 90)
    assert status == 1 and "check failed" in out and "below 90 dB" in err


def test_a_device_gives_the_audio_and_the_time(package, tiny_voice, corpus, hub, tmp_path):
    result = evaluate(package, corpus, on="hub", folder=tmp_path, model=tiny_voice)
    assert (result.npu_source, result.source, result.failures) == ("device", "projection", [])
    assert [phrase.npu_ms for phrase in result.phrases] == pytest.approx([2.0, 4.0])
    assert all(40 < phrase.snr_db < 90 for phrase in result.phrases)  # The server rounds to fp16.


def test_the_stock_model_must_be_the_packages_own(package, corpus, cli, own_cache):
    assert "Give that file with --model" in cli("eval", package, corpus)[2]
    assert "not the model that" in cli("eval", package, corpus, "--model", corpus)[2]


def test_a_phrase_that_cannot_be_read_stops_the_run_at_once(package, cli):
    Path("bad.txt").write_text("Fine.\n天气\n", "utf-8")
    status, _, err = cli("eval", package, "bad.txt")
    assert status == 2 and "line 2" in err and not Path("eval").exists()
