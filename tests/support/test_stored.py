"""What a release stored must open whole in every later one. Add samples here; never change one."""

import json
import re
from pathlib import Path

import pytest

import tilepass
from tilepass.reports.render import FORMATS, read

SAMPLES = sorted(Path(__file__).with_name("stored").glob("*.json"))
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)


def assert_kept(stored, again, place="$"):
    """Later releases may add fields, and lose none."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_kept(value, again[key], f"{place}.{key}")
    elif isinstance(stored, list):
        for pair in zip(stored, again, strict=True):
            assert_kept(*pair, f"{place}[]")
    else:
        assert stored == again, place


def test_every_format_has_a_layout_and_a_sample():
    source = "".join(f.read_text("utf-8") for f in Path(tilepass.__file__).parent.rglob("*.py"))
    formats = set(re.findall(r'FORMAT = "(tilepass\.[\w-]+)"', source))
    assert len(formats) >= 22
    assert formats == set(FORMATS) == {sample.stem.rpartition(".")[0] for sample in SAMPLES}


@each_sample
def test_a_sample_opens_whole(sample):
    stored, again = json.loads(sample.read_text("utf-8")), json.loads(read(sample).to_json())
    assert again.pop("version") >= stored.pop("version")
    assert_kept(stored, again)


@each_sample
def test_a_sample_is_shown_on_a_terminal_as_markdown_and_as_a_page(sample, cli):
    status, shown, _ = cli("report", sample)
    assert status == 0
    for name in ("r.md", "r.html"):
        assert cli("report", sample, "-o", name)[0] == 0
        written = Path(name).read_text("utf-8")
        assert all(word in written for word in re.findall(r"[A-Za-z]{4,}", shown.split("\n")[0]))
    assert len(shown.split()) > 3
