"""What a release stored must open whole in every later one. Add samples here; never change one."""

import json
from pathlib import Path

import pytest

from tilepass.kokoro.evaluation import Evaluation
from tilepass.passes.plan import Plan
from tilepass.targets.hub.record import JobRecord
from tilepass.targets.results import Results
from tilepass.tuning.outcome import Tuning


@pytest.mark.parametrize("kind", [Plan, Results, Evaluation, Tuning, JobRecord])
def test_version_1_opens_whole(kind):
    sample = Path(__file__).with_name("stored") / f"{kind.FORMAT}.1.json"
    stored, again = json.loads(sample.read_text("utf-8")), json.loads(kind.load(sample).to_json())
    assert {key: value for key, value in again.items() if key in stored or value} == stored
