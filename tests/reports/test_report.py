import re
import xml.etree.ElementTree as ET
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

import tilepass
from tests.helpers import cases
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.passes.analysis.flops import count_flops
from tilepass.targets.grading import grade
from tilepass.targets.measurement import Measurement, Runs
from tilepass.targets.results import Results, Row, Table
from tilepass.verbs.workloads import Entrant

HOSTILE = "<img src=x onerror=alert(1)> | [a](http://b.c) `d` *e* _f_ $g$ &amp; [red]h[/] \x1b[2J"


def timed(name, ms, **rest):
    return Measurement(name=name, ms=ms and float(ms), **{"source": "estimate", **rest})


def row(ours, **alternatives):
    return Row(
        workload="w",
        ours=timed("ours", ours),
        alternatives=[timed(*item) for item in alternatives.items()],
    )


def markdown(tmp_path, *rows):
    return tilepass.report(Results([Table("T", list(rows))]), tmp_path / "r.md")


@pytest.mark.parametrize(
    ("ours", "alternatives", "verdict", "cell"),
    [
        (100, {"a": 94.99}, "slower", "▼ 0.94× slower"),
        (2.0, {"a": 1.9}, "level", "= 0.95× level"),
        (100, {"a": 104.99}, "level", "= 1.04× level"),
        (0.2, {"a": 0.21}, "faster", "▲ 1.05× faster"),
        (10, {"a": 40, "b": 20, "c": None}, "faster", "▲ 2.00× faster"),
        (10, {"a-ref": 40, "b-ref.onnx": 30}, "reference only", "◇ 3.00× reference only"),
        (10, {"a-ref": 40, "b": 9}, "slower", "▼ 0.90× slower"),
        (10, {}, "no alternative", "—"),
        (None, {"a": 1}, "not recorded", "·"),
        (10, {"a": None}, "not recorded", "·"),
    ],
)
def test_verdicts_at_their_edges(tmp_path, ours, alternatives, verdict, cell):
    assert grade(row(ours, **alternatives)).rating == verdict
    assert f"| w | {cell.replace('=', chr(92) + '=')} |" in markdown(
        tmp_path, row(ours, **alternatives)
    )


@pytest.mark.parametrize(
    ("ours", "doubt"),
    [
        ({}, None),
        ({"high_ms": 12.0}, "bounds overlap"),
        ({"unpriced_ops": 30}, "grown from 10 to 30"),
    ],
)
def test_a_gain_within_the_bounds_or_through_unpriced_ops_is_no_evidence(tmp_path, ours, doubt):
    rival = replace(timed("a", 13), low_ms=12.0, high_ms=14.0, unpriced_ops=10)
    own = replace(timed("ours", 10), **{"low_ms": 9.0, "high_ms": 11.0, "unpriced_ops": 10, **ours})
    text = markdown(tmp_path, Row(workload="w", ours=own, alternatives=[rival]))
    if doubt:
        assert "1.30× no evidence" in text and doubt in text and "faster" not in text
    else:
        assert "1.30× faster" in text and "no evidence" not in text


def test_no_ratio_across_sources_or_against_a_failure(tmp_path):
    others = [timed("phone", 5, source="device"), timed("slow", None, status="timeout")]
    text = markdown(tmp_path, replace(row(1), alternatives=others))
    assert (
        "| w | — | 1.00 ms | slow: timed out<br>phone: 5.00 ms (device; not compared) | · |" in text
    )
    assert "| Ratio | Estimated time |" in text


def test_alternatives_are_fastest_first_and_throughput_is_flops_over_time(tmp_path):
    text = markdown(tmp_path, replace(row(4, b=30, a=20), flops=10**10))
    assert "| a: 20.0 ms<br>b: 30.0 ms | 2.50 TFLOP/s |" in text


@pytest.mark.parametrize(
    ("checks", "sign"),
    [
        (["passed", "skipped"], "✅"),
        (["passed", "failed"], "❌"),
        (["skipped"] * 2, "⏭️"),
        ([None] * 2, "·"),
    ],
)
def test_the_heading_has_the_outcome(tmp_path, checks, sign):
    assert markdown(tmp_path, *(replace(row(1), check=c) for c in checks)).startswith(
        f"### T: 2 workloads, {sign}"
    )


def test_a_measured_time_needs_enough_warm_runs():
    assert Runs.of([50, 3, 1, 2, 2, 2]).ms == 2
    assert (Runs.of([50, 2, 2]).ms, Runs.of([50, 1, 2, 4]).ms) == (None, None)


def test_flops_against_a_count_by_hand():
    # Two Convs of 48x48x3 multiply-adds at 51 positions. AdaIN: two means, Sub, Mul, Div, Mul, Add
    # on all 48x51, and Add and Sqrt on 48. Snake: five ops.
    expected = 2 * (2 * 48 * 48 * 3 * 51) + (7 + 5) * 48 * 51 + 2 * 48
    assert count_flops(Graph(Model(cases.adain_snake()))) == expected == 1_439_520
    assert (
        count_flops(Graph(tilepass.rewrite(cases.adain_snake(), verify=False).result)) == expected
    )
    padded = Model(tilepass.bucket(cases.adain_snake((1, 48, "T")), "T", 51))
    assert Entrant.of("padding and masks earn nothing", padded).flops == expected
    net = cases.Net()
    up = net.op("ConvTranspose", net.input("x", (1, 4, 10)), net.weight(4, 6, 3), net.weight(6))
    model = net.model(net.op("MatMul", up, net.weight(12, 5)), (1, 6, 5))
    assert count_flops(Graph(Model(model))) == 2 * 4 * 10 * 6 * 3 + 6 * 12 + 2 * 6 * 12 * 5


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not any(name.startswith("on") for name, _ in attributes)
        assert all(
            v.startswith(("#", "data:")) for n, v in attributes if n.endswith(("src", "href"))
        )

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def hostile():
    rows = [
        Row(
            workload=HOSTILE,
            ours=timed(HOSTILE, 1, reason=HOSTILE),
            alternatives=[timed("b", 3)],
            frames=frames,
        )
        for frames in (64, 96)
    ]
    widths = Row(
        workload="w", ours=timed("t16", 1, tile=16), alternatives=[timed("t32", 2, tile=32)]
    )
    return Results([Table(HOSTILE, rows), Table("widths", [widths])], {"key": HOSTILE})


def test_the_page_is_self_contained_has_its_charts_and_keeps_names_as_text(tmp_path, hostile):
    page = Page(
        tilepass.report([hostile, tilepass.inspect(cases.adain_snake())], tmp_path / "r.html")
    )
    assert page.tags.count("svg") == 3 and not {"img", "script", "link"} & set(page.tags)
    for words in (
        "per frame",
        "against tile width",
        "VTCM",
        "How these numbers are taken",
        HOSTILE,
    ):
        assert words in page.text


def test_names_stay_text_in_markdown_pictures_and_terminals(tmp_path, hostile):
    shown = HOSTILE.replace("\x1b", " ")
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = Page(parser.render(tilepass.report(hostile, tmp_path / "r.md")))
    assert set(page.tags) <= {"h3", "p", "table", "thead", "tbody", "tr", "th", "td", "br"}
    assert page.text.count(shown) >= 5
    assert shown in "".join(ET.fromstring(tilepass.report(hostile, tmp_path / "r.svg")).itertext())
    assert shown in tilepass.report(hostile) and not re.search("\x1b", tilepass.report(hostile))


def test_an_unknown_format_or_suffix_is_refused(tmp_path, hostile):
    (tmp_path / "x.json").write_text('{"format": "other", "version": 1}')
    with pytest.raises(tilepass.BadInput, match="does not know"):
        tilepass.report(tmp_path / "x.json")
    with pytest.raises(tilepass.BadInput, match=r"\.md"):
        tilepass.report(hostile, tmp_path / "r.pdf")
