"""The verdict that opens a build's summary and its report."""

import re
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import packages
from tests.speech.conftest import package, tiny_voice  # noqa: F401
from tilepass.build.build import build
from tilepass.build.reporting.fallbacks import _largest
from tilepass.build.reporting.outcome import Build, StepOutcome
from tilepass.build.reporting.titles import titles
from tilepass.build.reporting.verdict import StepTime, Verdict
from tilepass.build.request import Stretch
from tilepass.partition.cutting.cost import transfer_ms
from tilepass.runner import Runner
from tilepass.runner.package import PointFigure
from tilepass.targets.measurement import Runs

STORED = Build.load(Path(__file__).parents[1] / "support/stored/tilepass.build.1.json")
MOSTLY_HOST = [*STORED.steps, StepOutcome(name="after", on_npu=False, nodes=99, why=[])]


def built(
    original, host, npu, graph_gain=4.0, chip="sm8550", kept=64, windows=1, transfer=0.0, **changes
):
    verdict = Verdict(
        input="a.npz",
        threads=2,
        original=Runs.of([original] * 5),
        host=Runs.of([host] * 5),
        chip=chip,
        npu_ms=npu,
        windows=windows,
        frames=64,
        kept_frames=kept,
        steps=[StepTime(name="npu", host_ms=float(host), npu_ms=npu, transfer_ms=transfer)],
        transfer_rate="1 ms a call",
    )
    (table,) = STORED.estimates.tables
    row = table.rows[0]
    row = replace(row, alternatives=[replace(row.alternatives[0], ms=row.ours.ms * graph_gain)])
    estimates = replace(STORED.estimates, tables=[replace(table, rows=[row])])
    return replace(STORED, verdict=verdict, estimates=estimates, **changes)


def test_a_package_that_pays_opens_with_both_times_the_accuracy_and_the_next_command():
    lines = tilepass.report(built(300, 90, 10.0, example="my feeds.npz")).splitlines()
    assert lines[0] == "vocoder.onnx: ▲ 3.00× faster as a package (projection)"
    assert lines[1].startswith("Original      300 ms on this CPU")
    assert "100 ms, a projection: 90.0 ms on this CPU + 10.0 ms estimated" in lines[2]
    assert "emulator" in lines[3]
    assert lines[lines.index("") - 1].endswith(
        "tilepass run vocoder --inputs 'my feeds.npz' -o out.npz"
    )


@pytest.mark.parametrize(
    ("build", "why", "remedy"),
    [
        (built(100, 90, 1, steps=MOSTLY_HOST), "the host takes 90%", "--from and --to"),
        (built(100, 10, 190), "needs 190 ms", "--precision int16"),
        (built(100, 10, 190, kept=16), "75% of that goes on padding", "--sizes"),
        (built(100, 10, 5, transfer=95), "too little work", "longer inputs"),
        (built(100, 105, 0.0, windows=0), "past a limit", "--sizes"),
        (built(0.1, 0.2, 0.01), "too little work", "the original on the CPU"),
    ],
)
def test_a_package_that_does_not_pay_says_why_and_what_to_try(build, why, remedy):
    headline, *rest = tilepass.report(build).splitlines()
    facts = dict(line.split(None, 1) for line in rest[:4])
    assert "does not pay" in headline and why in facts["Why"] and remedy in facts["Try"]


@pytest.mark.parametrize("graph_gain", [0.5, 4])
@pytest.mark.parametrize("npu", [10, 85, 400, None])
@pytest.mark.parametrize("suffix", [".md", ".html"])
def test_no_report_contradicts_its_verdict(graph_gain, npu, suffix, tmp_path):
    text = tilepass.report(built(100, 10, npu, graph_gain), tmp_path / f"r{suffix}")
    assert ("faster" in text, "▲" in text, "slower" in text) == (npu == 10, npu == 10, npu == 400)
    assert "check passed" not in text or npu == 10


def test_a_search_that_ran_out_of_time_says_so():
    steps = [
        replace(step, graphs=[replace(graph, out_of_time=True) for graph in step.graphs])
        for step in STORED.steps
    ]
    assert "ran out of time" in tilepass.report(built(300, 90, 10, steps=steps))
    assert "ran out of time" not in tilepass.report(built(300, 90, 10))


def test_without_a_chip_both_times_are_the_cpu_s():
    text = tilepass.report(built(100, 120, 0.0, chip=None, speaks=True)).split("\n\n")[0]
    assert "1.20× the original's time" in text and "projection" not in text
    assert "tilepass speak vocoder" in text


def test_a_build_times_its_whole_model_and_prints_only_the_verdict(cli):
    packages.save_model(packages.SPEAKER, "m.onnx")
    np.savez("a.npz", **packages.normed_feeds(40))
    status, out, err = cli("build", "m.onnx", "--inputs", "a.npz", "-o", "p", "--chip", "none")
    assert status == 0 and all(line.startswith("[") for line in err.splitlines())
    headline, *facts = out.splitlines()
    assert [line.split()[0] for line in facts] == [
        "Original",
        "Package",
        "Accuracy",
        "Size",
        "Wrote",
        "Next",
    ]
    assert headline.partition(",")[0] in Path("p/report.html").read_text("utf-8")
    assert cli(*facts[-1].split()[2:])[0] == 0


def test_the_steps_are_drawn_on_one_time_line_with_their_transfers(tmp_path):
    build = built(200, 40, 20.0)
    times = [
        StepTime(name="<front>", host_ms=40.0, npu_ms=0.0),
        StepTime(name="npu", host_ms=0.0, npu_ms=20.0, transfer_ms=8.0),
    ]
    build = replace(build, verdict=replace(build.verdict, steps=times))
    for text in (tilepass.report(build), tilepass.report(build, tmp_path / "r.md")):
        assert f"Original  {'░' * 50} 200 ms" in text
        assert f"Package   {'░' * 10}│▒▒│{'█' * 5} 68.0 ms" in text
    page = tilepass.report(build, tmp_path / "r.html")
    assert 'class="npu" style="width: 10.00%"' in page and "<front>" not in page
    assert page.index("To load it") < page.index("<details>") < page.index("&lt;front&gt;")


def test_the_summary_says_by_their_titles_what_is_on_the_npu_and_what_is_not():
    on_host = StepOutcome(name="after", on_npu=False, nodes=3, why=["An LSTM."], work_share=0.3)
    steps = [replace(STORED.steps[0], work_share=0.7, title="flow"), replace(on_host, title="head")]
    text = tilepass.report(built(300, 90, 10.0, steps=steps))
    assert "70% of the arithmetic: flow. 30% stays on the CPU: head" in text and "An LSTM." in text


HALVED = """
g (float[N,T,8] mel, float[N,S,2] other) => (float[N,1,L] audio, float[N,S,2] same) {
    x = Transpose<perm = [0, 2, 1]>(mel)
    half = MaxPool<kernel_shape = [3], strides = [2]>(x)
    wide = Conv<pads = [2, 2]>(half, w1)
    normed = InstanceNormalization(wide, scale, bias)
    audio = Conv<pads = [2, 2]>(normed, last)
    same = Identity(other)
}"""


def test_a_limit_is_given_on_the_model_s_own_axis_and_transfers_are_counted(tmp_path):
    model = onnx.load(packages.save_model(HALVED, tmp_path / "m.onnx", last=(1, 8, 5)))
    onnx.helper.set_model_props(model, {"sample_rate": "10"})
    random = np.random.default_rng(0)
    feeds = {"mel": random.normal(size=(1, 41, 8)).astype("f4"), "other": np.ones((1, 50, 2), "f4")}
    settings = {"stretches": [Stretch(start=["half"])], "search": False, "emulate": False}
    outcome = build(model, feeds, tmp_path / "p", sizes=[64], **settings)
    text = tilepass.report(outcome)
    assert "Past 64 along axis 1 of mel (about 3.12 s of audio), step" in text
    assert "At any size but 1 along axis 0 of mel or of other, the whole model" in text
    with Runner(tmp_path / "p") as runner:
        runs = [runner.run(feeds | {"mel": np.resize(feeds["mel"], (1, n, 8))}) for n in (64, 65)]
    assert [run.float_windows for run in runs] == [0, 1]
    verdict = outcome.verdict
    assert verdict.transfer_ms >= transfer_ms((8 + 1) * 31)
    assert verdict.package_ms == verdict.host_ms + verdict.transfer_ms + verdict.npu_ms


@pytest.mark.parametrize("guess", [1, 60, 66, 67, 90])
def test_the_longest_input_is_found_through_a_stride(guess):
    assert _largest(lambda size: (size - 1) // 2, 32, guess) == 66


def test_a_voice_s_page_opens_with_its_pace_and_plays_both_recordings(package):  # noqa: F811
    page = (package / "report.html").read_text("utf-8")
    opening = page[: page.index("To load it")]
    assert all(f"<dt>{key}</dt>" in opening for key in ("RTF", "First audio", "Limits", "Memory"))
    wavs = [b64decode(data) for data in re.findall('audio/wav;base64,([^"]+)', opening)]
    original, ours = (np.frombuffer(wav[44:], "<i2").astype(int) for wav in wavs)
    assert np.abs(original - ours).max() <= 1 < np.abs(original).max()


def steps_of(*names):
    def model(scopes):
        nodes = [onnx.helper.make_node("Conv", [], [], f"{scope}/Conv") for scope in scopes.split()]
        return onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], []))

    return [model(scopes) for scopes in names]


@pytest.mark.parametrize(
    ("scopes", "expected"),
    [
        (
            ["/enc_p/a /dp/b /flow/flows.6", "/flow/flows.4", "/dec/ups.0 /dec/conv_post"],
            ["text encoder, duration predictor, flow (1 of 2)", "flow (2 of 2)", "decoder"],
        ),
        (
            [
                "/net/dec/mixer /net/dec/head",
                "/net/dec/generator/a /net/dec/generator/b",
                "/net/post",
            ],
            ["decoder", "generator", "post"],
        ),
        (
            ["", "/enc/conv1 /enc/layers.0", ""],
            ["input processing", "encoder", "output processing"],
        ),
        (["/codes " + "/dec/attn " * 10, "/dec/ups"], ["attention", "ups"]),
        (["/conv_pre /layers.0"], ["network"]),
        (["/0 /b.1", "", "/2"], ["layers 1–2", "glue", "layer 3"]),
    ],
)
def test_steps_are_titled_from_their_scopes(scopes, expected):
    assert titles(steps_of(*scopes)) == expected


def test_the_summary_gives_the_worst_figure_of_each_stage():
    def with_stages(differing, cents):
        stages = [
            PointFigure(kind="durations", value="d", count=200, error=differing / 200, snr_db=50),
            PointFigure(kind="pitch", value="f0", count=90, error=cents, snr_db=60),
        ]
        return replace(STORED.checks[-1], stages=stages)

    checks = [with_stages(1, 0.25), with_stages(0, 0.75)]
    summary = tilepass.report(built(300, 90, 10.0, checks=checks)).split("\n\n")[0]
    assert "1 of 200 durations differ" in summary and "off by 0.75 cents" in summary
    assert "given the same durations and pitch" in summary
