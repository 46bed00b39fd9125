"""Blocks as one HTML page that needs no other file."""

import logging
from base64 import b64encode
from collections.abc import Iterable
from importlib.resources import files
from itertools import count

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from tilepass.reports.blocks import COLOURS, Audio, Block, Chart, lines_of
from tilepass.reports.charts import as_svg
from tilepass.reports.figures import number
from tilepass.support.errors import OutsideFailure

log = logging.getLogger(__name__)


def as_html(blocks: Iterable[Block]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    charts = count(1)
    return template.render(
        blocks=list(blocks),
        kind=lambda item: type(item).__name__,
        lines_of=lines_of,
        number=number,
        colours=COLOURS,
        svg=lambda chart: _svg(chart, next(charts)),
        sound=_sound,
        embedded=_embedded,
    )


def _svg(chart: Chart, index: int) -> str:
    try:
        return Markup(as_svg(chart, index))
    except OutsideFailure as missing:
        log.warning("A chart is left out. %s", missing)
        return f"{chart.title}: left out. {missing}"


def _sound(audio: Audio) -> str | None:
    """Only a WAV is embedded, so a results file cannot put any other file into a page."""
    try:
        data = audio.path.read_bytes()
    except (OSError, ValueError):
        data = b""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        log.warning("%s is missing or is no WAV, so the page has no player for it.", audio.path)
        return None
    return _embedded(data)


def _embedded(wav: bytes) -> str:
    return f"data:audio/wav;base64,{b64encode(wav).decode()}"
