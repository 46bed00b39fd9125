"""Plans that a release wrote still make the same bytes. MODEL.WHAT.json is for planned.MODEL."""

import hashlib
from pathlib import Path

import pytest

import tilepass
from tests.helpers import planned

STORED = Path(__file__).with_name("stored")
DIGESTS = dict(line.split()[::-1] for line in (STORED / "SHA256SUMS").read_text().splitlines())


@pytest.mark.parametrize("plan", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_a_stored_plan_makes_the_same_bytes(plan):
    model = getattr(planned, plan.name.split(".")[0])()
    result = tilepass.rewrite(model, plan=plan, verify=False).model
    assert hashlib.sha256(result.SerializeToString()).hexdigest() == DIGESTS[plan.stem]
