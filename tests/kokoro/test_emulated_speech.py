"""The slowest test. In a file of its own, it runs beside the others."""

import json


def test_a_tiny_bucket_speaks_in_the_emulator(af_heart, cli):
    command = ("kokoro", "speak", "--phonemes", "hˈI", "--speed", 4, "--buckets", 16, "--tile", 128)
    status, out, _ = cli(*command, "--on", "emulator", "--min-snr", 20, "-o", "out.wav", "--json")
    assert status == 0 and 20 < json.loads(out)["snr_db"] < 70
    assert cli(*command, "--on", "emulator", "--min-snr", 70, "-o", "out.wav")[0] == 1
