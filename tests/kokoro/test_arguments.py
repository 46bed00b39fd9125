"""Bad arguments are named as such, even where nothing could be downloaded."""

from pathlib import Path

import numpy as np
import pytest

BUILDS = ["kokoro build", "piper build en_US-john-medium"]


def refusal(cli, command):
    status, _, err = cli(*command.split())
    assert status == 2, err
    return err


@pytest.mark.parametrize("verb", BUILDS)
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--chip pentium", "pentium"),
        ("--sizes 2000000", "--sizes"),
        ("--min-snr 0", "--min-snr"),
        ("--budget 0", "--budget"),
        ("--tile 0", "tile must be"),
        ("--like missing", "missing"),
        ("-o notes", "would be lost"),
        ("-o notes/mine.txt", "is a file"),
    ],
)
def test_the_flags_of_a_build(cli, offline, verb, flags, message):
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    assert message in refusal(cli, f"{verb} -o package {flags}")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("build --voice af_heart --voice short.bin", "it has 5 bytes"),
        ("build --voice nan.bin", "zero, huge or NaN"),
        ("build --voice missing.bin", "Cannot read"),
        ("build --voice af_heart --voice af_heart", "same name"),
        ("build --model short.bin", "not the file in the manifest"),
        ("build --precision int16 --sizes 50", "multiples of 16"),
        ("export --buckets 5000", "--buckets"),
        ("export --buckets 50 --tuned", "No plan is stored"),
        ("export --precision int16", "Add --tuned"),
        ("export -o short.bin", "is a file"),
    ],
)
def test_kokoros_own(cli, offline, command, message):
    Path("short.bin").write_text("hello")
    np.full((510, 256), np.nan, "f4").tofile("nan.bin")
    verb, _, flags = command.partition(" ")
    assert message in refusal(cli, f"kokoro {verb} -o out {flags}")
