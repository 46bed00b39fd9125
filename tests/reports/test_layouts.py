from dataclasses import dataclass
from pathlib import Path

import pytest

from tilepass.reports.blocks import Audio, Facts, Grid, Heading, Text
from tilepass.reports.fields import field_blocks
from tilepass.reports.render import FORMATS, document_class
from tilepass.support.documents import Document


@pytest.mark.parametrize("name", FORMATS)
def test_each_layout_takes_the_document_of_its_format(name):
    assert name == document_class(name).FORMAT


@dataclass
class Failure(Document):
    FORMAT = "tilepass.failed-build"

    model: str
    snr_db: float
    step: str | None
    tried: list[dict]
    notes: list[str]
    ranges: dict[str, list[float]]


def test_a_document_without_a_layout_is_shown_as_its_fields():
    tried = [
        {"plan": "fp16", "npu_ms": 2.5, "wav": "../a.wav"},
        {"plan": "int16", "npu_ms": None, "wav": None},
    ]
    notes = ["The first sentence, which is a long one.", "The second, which is no shorter."]
    ranges = {f"value{n}": [0.0, 1.0] for n in range(30)}
    failure = Failure("m.onnx", 26.94, None, tried, notes, ranges)
    blocks = list(field_blocks(failure, Path("w/f.json")))
    rows = [[["fp16"], ["2.50 ms"], Audio(Path("w/a.wav"))], [["int16"], ["·"], ["·"]]]
    assert blocks[:7] == [
        Heading("Failed build"),
        Facts({"Model": "m.onnx", "SNR": "26.9 dB"}),
        Heading("Tried"),
        Grid(["Plan", "NPU time", "WAV"], rows),
        Heading("Notes"),
        *map(Text, notes),
    ]
    assert blocks[-1] == Text("And 6 more, which the file holds.")
