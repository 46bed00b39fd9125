"""A chart as SVG that follows the reader's light or dark theme."""

import io
import re
import warnings
from typing import Any

from tilepass.reports.blocks import Chart
from tilepass.support.extras import require
from tilepass.support.text import printable

# Drawn in the light colours, which then become variables. Series differ in marker and dash too.
_INK = ("#1f2328", "#e6edf3")
_SERIES = (
    ("#0b62c4", "#6cb6ff"),
    ("#b35900", "#f0a04b"),
    ("#1a7f5a", "#56d3a0"),
    ("#9a3fb5", "#d2a8ff"),
    ("#b3263a", "#ff8f9a"),
    ("#66707b", "#9ea7b3"),
    ("#7d6a00", "#d9c84c"),
    ("#00798a", "#4fd0e0"),
)
_PAPER = ("#fffffe", "#0d1117")
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", "-.", ":")
_LABEL_LENGTH = 90


def as_svg(chart: Chart, number: int = 0) -> str:
    """``number`` keeps the ids of several charts on one page apart."""
    require("html")
    import matplotlib
    from matplotlib.figure import Figure

    style: dict[Any, Any] = {
        "svg.fonttype": "none",
        "svg.hashsalt": str(number),
        "text.parse_math": False,
    }
    style |= dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), _INK[0])
    style |= dict.fromkeys(("xtick.color", "ytick.color", "grid.color"), _INK[0])
    style |= {"axes.spines.top": False, "axes.spines.right": False}
    buffer = io.StringIO()
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The reader's browser supplies the fonts.
        figure = Figure((8.5, 3.9), layout="constrained", facecolor=_PAPER[0])
        _draw(chart, figure)
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return _themed(buffer.getvalue())


def _label(text: str) -> str:
    return printable(text)[:_LABEL_LENGTH]


def _draw(chart: Chart, figure: Any) -> None:
    axes = figure.subplots()
    handles = {}
    for index, (name, points) in enumerate(chart.series.items()):
        (handles[_label(name)],) = axes.plot(
            *zip(*sorted(points), strict=True),
            color=_SERIES[index % len(_SERIES)][0],
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4 if chart.kind == "dots" else 6,
            linewidth=2.4 if index == 0 else 1.3,
            linestyle="none" if chart.kind == "dots" else _DASHES[index % len(_DASHES)],
        )
    values = [y for points in chart.series.values() for _, y in points]
    if chart.limit:
        handles[_label(chart.limit[0])] = axes.axhline(
            chart.limit[1], color=_INK[0], linestyle="--"
        )
        values.append(chart.limit[1])
    if min(values) > 0 and max(values) > 10 * min(values) and chart.kind == "lines":
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "25" else "")
        axes.set_ylabel(f"{chart.y_label} (log scale)")
    else:
        axes.set(ylim=(0, max(values) * 1.1 or 1), ylabel=chart.y_label)
    if chart.ticks:
        axes.set_xticks(list(chart.ticks), list(chart.ticks.values()))
    axes.set(xlabel=chart.x_label, facecolor="none")
    axes.set_title(_label(chart.title), loc="left", fontsize=11)
    axes.grid(axis="y", alpha=0.15)
    figure.legend(handles.values(), handles.keys(), loc="outside right center", frameon=False)


def _themed(svg: str) -> str:
    pairs = (_INK, _PAPER, *_SERIES)
    index = {light: n for n, (light, _) in enumerate(pairs)}
    svg = svg[svg.index("<svg") :]

    def with_variables(style: re.Match[str]) -> str:
        return re.sub(r"#[0-9a-f]{6}", lambda c: f"var(--c{index.get(c[0], 0)},{c[0]})", style[0])

    svg = re.sub(r"<[^>]*>", lambda tag: re.sub(r'style="[^"]*"', with_variables, tag[0]), svg)
    dark = "".join(f"--c{n}:{colour};" for n, (_, colour) in enumerate(pairs))
    return svg.replace("</style>", f"@media(prefers-color-scheme:dark){{svg{{{dark}}}}}</style>", 1)
