import json

import pytest

import tilepass
from tilepass.chips import CHIPS, find_chip


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("SM8650", "sm8650"),
        ("8 Elite", "sm8750"),
        ("Snapdragon® 8 Gen 2", "sm8550"),
        ("x-elite", "sc8380xp"),
        ("8gen1", "sm8450"),
    ],
)
def test_a_chip_is_found_as_people_write_it(typed, name):
    assert find_chip(typed) is CHIPS[name]


def test_an_unknown_chip_is_refused_with_the_known_ones():
    with pytest.raises(tilepass.BadInput, match=r"no chip 'sm9999'.*sm8550 \(8 Gen 2\)"):
        find_chip("sm9999")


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
