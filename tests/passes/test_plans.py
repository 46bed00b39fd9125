"""Plans as people edit them: read rightly, or refused with the cause."""

import json
from pathlib import Path

import pytest

import tilepass
from tilepass.passes.plan import Choice, Plan

SAMPLE = (Path(__file__).parents[1] / "support/stored/tilepass.plan.1.json").read_text("utf-8")


def load(tmp_path, old, new, encoding="utf-8"):
    assert old in SAMPLE
    (tmp_path / "p.json").write_text(SAMPLE.replace(old, new, 1), encoding)
    return Plan.load(tmp_path / "p.json")


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("{", "// tuned on Monday\n{", "utf-8-sig"),
        ('"b"', '"b", /* the last */', "utf-16"),
        ('"tile": 32', '"tile": 32.0', "utf-8"),
        ('"tile": 32', '"tile": "32"', "utf-8"),
        ('"version": 1', '"version": "1"', "utf-8"),
        ('"reorder"', '" ＲeORDER "', "utf-8"),
        ('"model"', '"comment": "mine", "_why": 1, "model"', "utf-8"),
        ('"b"', '"b", "b"', "utf-8"),
    ],
)
def test_a_retyped_plan_means_the_same(tmp_path, old, new, encoding):
    plan = load(tmp_path, old, new, encoding)
    assert plan.choices == dict.fromkeys("ab", Choice(32, 8, True, ("reorder",)))
    assert plan.shapes == {"x": [1, 2, 3]}


TWICE = '"groups": [' + json.dumps({"choice": {"tile": 16}, "regions": ["b"]}) + ","


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"tile"', '"tiles"', r"key 'tiles' at `\$.groups\[0\].choice`. Did you mean 'tile'"),
        ('"rows": 8', '"fold": true', "key 'fold'.*Choose from: tile, rows"),
        ('"shapes"', '"Shape"', r"key 'Shape' at `\$`. Did you mean 'shapes'"),
        ('"regions"', '"rows": 4, "regions"', r"key 'rows' at `\$.groups\[0\]`"),
        ('"regions"', '"region"', "missing required field `regions`"),
        ('"tile": 32', '"tile": 32, "tile": 16', 'Duplicate key "tile"'),
        ('"tile": 32', '"tile": 32.5', r"choice\.tile"),
        ('"tile": 32', '"tile": true', r"choice\.tile"),
        ('"tile": 32', '"tile": 0', "p.json: tile must be"),
        ('"tile": 32,', '"tile": 32', "not valid JSON .line 10"),
        ('"reorder"', '"reorder."', "p.json: There is no rewrite.*Did you mean 'reorder'"),
        ('"groups": [', TWICE, "Region 'b' has two choices"),
        ('"version": 1', '"version": 1.5', "no format and version"),
    ],
)
def test_a_slip_is_refused_by_name(tmp_path, old, new, said):
    with pytest.raises(tilepass.BadInput, match=said):
        load(tmp_path, old, new)
