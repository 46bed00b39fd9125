import json

import pytest

import tilepass
from tilepass.chips import CHIPS, binary_for, find_chip, tightest


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("SM8650", "sm8650"),
        ("8 Elite", "sm8750"),
        ("Snapdragon® 8 Gen 2", "sm8550"),
        ("x-elite", "sc8380xp"),
        ("8gen1", "sm8450"),
        ("8+ Gen 1", "sm8475"),
        ("SM8750P", "sm8750"),
        ("SM8750-3-AB", "sm8750"),
        ("SM8850L", "sm8850l"),
        ("QCM8550", "qcs8550"),
        ("SC8380XP", "sc8380xp"),
    ],
)
def test_a_chip_is_found_as_people_write_it(typed, name):
    assert find_chip(typed) is CHIPS[name]


@pytest.mark.parametrize(("typed", "near"), [("8 Gen 33", "SM8650"), ("", "SM8550")])
def test_an_unknown_chip_is_refused_with_those_near_it(typed, near):
    with pytest.raises(tilepass.BadInput, match=f"no chip '{typed}'.*{near}"):
        find_chip(typed)


def test_a_chip_runs_its_own_binary_or_else_its_twins():
    assert binary_for("QCM8550", ["sm8450", "sm8550"]) == "sm8550"
    assert binary_for("SM8550P", ["qcs8550", "sm8550"]) == "sm8550"
    assert binary_for("SM8650", ["sm8550"]) is None


def test_a_search_serves_only_chips_with_its_forms():
    assert len({CHIPS[name].kind for name in ("sa8295", "sm8450", "sm8550")}) == 3
    both = tightest([CHIPS["sm7750"], CHIPS["sm8450"]])
    assert (both.vtcm_mb, both.fp16, both.has_16_bit_weights) == (4, False, False)


@pytest.mark.parametrize(
    ("chip", "arch", "whose"),
    [("sm8450", 69, "a V73's"), ("sm8750", 79, "a V73's"), ("X Elite", 73, "another V73's")],
)
def test_other_chips_are_estimated_and_emulated(cli, block, chip, arch, whose):
    status, out, _ = cli("estimate", block, "--chip", chip, "--json")
    results = json.loads(out)
    ours = results["tables"][0]["rows"][0]["ours"]
    assert status == 0 and ours["ms"] > 0 and ours["context_bytes"] > 0
    assert f"V{arch}" in results["setup"]["target"] and results["setup"]["time"].startswith(whose)
    status, out, _ = cli("emulate", block, "--chip", chip, "--min-snr", 50)
    assert status == 0 and f"V{arch} fp16" in out


@pytest.mark.parametrize("verb", ["estimate", "emulate"])
def test_floats_are_refused_for_a_chip_without_fp16(cli, block, verb):
    status, _, err = cli(verb, block, "--chip", "qcs6490")
    assert status == 2 and "has no fp16" in err and "--precision int16" in err
