import json
import shutil
from pathlib import Path

import pytest

import tilepass
from tilepass.runner import Runner
from tilepass.speech import places, scoring
from tilepass.speech.evaluate import evaluate
from tilepass.speech.evaluation import Statistics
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
        assert phrase["host_share"] == pytest.approx(phrase["host_ms"] / phrase["stock_ms"])
        assert phrase["snr_db"] > 100 and Path("eval/stock", phrase["wav"]).is_file()
    assert 0 < phrase["first_audio_ms"] < total and result["statistics"]["rtf"]["count"] == 2
    page = tilepass.report("eval/results.json", "page.html")
    assert page.count("<audio") == 2 and "<b>Yes" not in page and "NPU RTF (estimate)" in page


def test_an_estimate_times_the_untiled_graphs_too(tiny_voice, corpus, cli):
    assert cli("piper", "build", tiny_voice, "-o", "tiled", "--tile", 4, "--no-emulator")[0] == 0
    result, runner = evaluate("tiled", corpus, on="estimate", repeats=3), Runner("tiled")
    (graph,) = runner.package.npu_steps[0].graphs
    (row,) = tilepass.estimate(runner.file(graph.untiled_model)).tables[0].rows
    for phrase in result.phrases:
        ms = len(phrase.sizes) * row.ours.ms
        assert phrase.untiled_npu_rtf == pytest.approx(ms / 1000 / phrase.audio_seconds)
        assert phrase.untiled_rtf == pytest.approx(phrase.host_rtf + phrase.untiled_npu_rtf)
        assert phrase.untiled_npu_rtf != phrase.npu_rtf
    assert "in tiles, over 2 phrases" in tilepass.report(result)


def test_the_hosts_time_leaves_out_the_graphs(package, corpus, tmp_path, monkeypatch):
    clock = [0.0]

    def now():
        clock[0] += 1e-6
        return clock[0]

    def a_second_each(place, step, graph, run, feeds):
        clock[0] += 1
        return run(feeds)

    monkeypatch.setattr(scoring.time, "perf_counter", now)
    monkeypatch.setattr(places.Measured, "run_graph", a_second_each)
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


@pytest.mark.parametrize(("gain", "failures"), [(1, 0), (1.03, 2), (1.2, 4)])
def test_off_the_cpu_each_step_and_the_spectrum_are_judged(
    package, corpus, monkeypatch, gain, failures
):
    def too_loud(place, step, graph, run, feeds):
        return {name: array * gain for name, array in run(feeds).items()}

    monkeypatch.setattr(places.Estimated, "run_graph", too_loud)
    result = evaluate(package, corpus, on="emulator")
    assert (result.min_snr_db, result.most_mel_db, len(result.failures)) == (40, 1, failures)
    assert sum("step 'npu' is below 40 dB" in one for one in result.failures) == min(failures, 2)
    assert "a log-mel distance of" in tilepass.report(result)


def test_a_device_gives_the_audio_and_the_time(package, tiny_voice, corpus, hub, tmp_path):
    hub.package = package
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


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("results.json", '{"accuracy": 0.9}'),
        ("results.json", '{"format": "tilepass.results", "version": 1, "phrases": []}'),
        ("results.json", "not JSON"),
        ("001-b-Yes-b.wav", "a recording"),
        ("stock/001-b-Yes-b.wav", "a recording"),
        ("stock", "a list of goods"),
    ],
)
def test_a_users_file_is_never_replaced(package, corpus, cli, name, content):
    Path("eval", name).parent.mkdir(parents=True)
    Path("eval", name).write_text(content)
    status, _, err = cli("eval", package, corpus, "--keep-stock")
    assert status == 2 and str(Path("eval", name)) in err
    assert contents("eval") == {Path("eval", name): content.encode()}


def test_a_rerun_replaces_what_any_earlier_run_wrote_unless_it_was_edited(package, corpus, cli):
    Path("other.txt").write_text("No.")
    for phrases, speed in ((corpus, 1), ("other.txt", 1), (corpus, 2)):
        assert cli("eval", package, phrases, "--speed", speed, "--keep-stock")[0] == 0
    assert len(contents("eval")) == 7
    Path("eval/001-No.wav").write_text("edited")
    before = contents("eval")
    assert cli("eval", package, "other.txt")[0] == 2 and contents("eval") == before


def test_a_folder_from_the_first_release_is_written_again(package, cli):
    stored = Path(__file__).parents[1] / "support/stored/tilepass.package-evaluation.1.json"
    Path("eval").mkdir()
    shutil.copy(stored, "eval/results.json")
    Path("eval/001-Thank-you.wav").write_text("earlier")
    Path("one.txt").write_text("Thank you.")
    assert cli("eval", package, "one.txt")[0] == 0
    assert Path("eval/001-Thank-you.wav").read_bytes().startswith(b"RIFF")


def test_an_interrupted_run_leaves_the_last_one_whole(package, corpus, cli, monkeypatch):
    assert cli("eval", package, corpus)[0] == 0
    before, score = contents("eval"), scoring.PhraseScorer.score

    def interrupted(scorer, phrase, wav):
        if phrase.text == LONG:
            raise KeyboardInterrupt
        return score(scorer, phrase, wav)

    monkeypatch.setattr(scoring.PhraseScorer, "score", interrupted)
    assert cli("eval", package, corpus, "--voice", "bo")[0] == 2 and contents("eval") == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--on", "projection"], "only for Kokoro"),
        (["--share", 0.5], "Add --on projection"),
        (["--min-snr", "nan"], "--min-snr"),
        (["-o", "-"], "stdout"),
    ],
)
def test_flags_that_cannot_apply_are_refused(package, cli, flags, message):
    status, _, err = cli("eval", package, *flags)
    assert status == 2 and message in err and not list(Path().iterdir())


def test_corpus_statistics():
    assert Statistics.of([1, 2, 3, 4, 10]) == Statistics(5, 4, 3, pytest.approx(8.8))
