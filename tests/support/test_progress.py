import io
import logging

import pytest
from rich.console import Console

from tilepass.cli import output
from tilepass.support.progress import Event, Pace, begin, expect, track

log = logging.getLogger("tilepass.test")


class Clock:
    seconds = 0.0

    def __call__(self):
        return self.seconds


def test_a_log_gets_one_line_a_stage_and_every_warning(capsys):
    with output.progress():
        expect({"Cutting": 1, "Compiling": 1})
        begin("Cutting")
        log.info("An inner step")
        log.warning("Mind this")
        begin("Cutting")
        assert list(track("Compiling", "abc")) == ["a", "b", "c"]
    lines = [line.rpartition("] ")[2] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["Cutting", "warning: Mind this", "Compiling"]


def test_the_time_left_follows_the_pace_and_drops_skipped_stages():
    clock = Clock()
    timeline = Pace(clock)
    assert timeline.left() is None
    timeline.apply(Event(expected={"a": 60, "skipped": 500, "b": 30, "c": 10}))
    timeline.apply(Event(begins="a"))
    clock.seconds = 20
    assert timeline.left() == 580
    clock.seconds = 180
    timeline.apply(Event(begins="b"))
    assert timeline.left() == 2 * 40
    clock.seconds = 1180
    assert timeline.left() == pytest.approx(100 + 2 * 10)


def test_a_loop_is_timed_by_the_items_done():
    clock = Clock()
    timeline = Pace(clock)
    timeline.apply(Event(begins="loop"))
    clock.seconds = 10
    timeline.apply(Event(share_done=0.25))
    assert timeline.left() == 30


def test_the_bar_shows_the_stage_the_time_left_and_the_step_as_plain_text(caplog):
    with caplog.at_level(logging.INFO, "tilepass"):
        expect({"Searching": 120, "Compiling": 60})
        begin("Searching")
        log.info("Reading [bold]a\x1b.onnx")
    bar, screen = output._Bar(), io.StringIO()
    for record in caplog.records:
        bar.emit(record)
    Console(file=screen).print(bar)
    assert "about 3 min left  Searching\nReading [bold]a .onnx" in screen.getvalue()
