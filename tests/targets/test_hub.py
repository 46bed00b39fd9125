"""The whole AI Hub flow, through the real client and a loopback server."""

import json
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from qai_hub import public_api_pb2 as pb

import tilepass
from tests.helpers import cases, oracle
from tests.helpers.hub_server import CONTEXT_BYTES, TOKEN

KINDS = ("compile_job", "link_job", "inference_job")


@pytest.fixture
def pair(block):
    tilepass.rewrite(block, 16, output=block.with_name("tiled.onnx"), verify=False)
    return block.name, "tiled.onnx"


def twice_as_fast_when_tiled(model):
    return [9000] + [1000 if oracle.ops(model)["Split"] else 2000] * 5


def counts(hub):
    return [len(hub.submitted(kind)) for kind in KINDS]


def test_a_profile_has_every_figure(hub, cli, pair):
    np.savez("feeds.npz", **cases.feeds(onnx.load(pair[0])))
    status, out, _ = cli("profile", *pair, "--inputs", "feeds.npz", "--json")
    (row,) = json.loads(out)["tables"][0]["rows"]
    ours, runs = row["ours"], row["ours"]["runs"]
    assert (status, ours["name"], ours["source"], ours["ms"]) == (0, "tiled.onnx", "device", 2.0)
    assert (runs["cold"], runs["minimum"], runs["mean"]) == (9.0, 1.9, pytest.approx(2.1))
    assert runs["spread"] == pytest.approx(0.05)
    assert (ours["context_bytes"], ours["peak_memory_bytes"], ours["load_ms"]) == (
        CONTEXT_BYTES,
        5e6,
        70,
    )
    assert 70 < min(ours["snr_db"].values()) < 80  # Rounding to 11 bits.
    assert ours["details"]["qnn_context_bin_vtcm"] == "8"
    region = tilepass.inspect(pair[0]).regions[0].name
    for one in (ours, *row["alternatives"]):
        assert (one["slowest_layers"][0]["op"], one["slowest_layers"][0]["region"]) == (
            "Sin",
            region,
        )


def test_all_models_get_the_same_device_and_options(hub, cli, pair):
    assert cli("profile", *pair)[0] == 0
    compiles, links, profiles = map(hub.submitted, KINDS)
    for jobs in (compiles, links, profiles):
        assert len(jobs) == 2 and len({job.options for job in jobs}) == 1
        assert {job.device.name for job in jobs} == {"Samsung Galaxy S23"}
    for wanted in ("qnn_dlc", "precision=FLOAT16", "vtcm_size=8"):
        assert wanted in compiles[0].options
    assert "vtcm_size=8" in links[0].options and "--compute_unit npu" in profiles[0].options


@pytest.mark.parametrize(
    ("stalled", "so_far"),
    [("compile_job", [2, 0, 0]), ("link_job", [2, 2, 0]), ("inference_job", [2, 2, 2])],
)
def test_jobs_run_side_by_side_and_a_rerun_picks_them_up(hub, cli, pair, stalled, so_far):
    hub.stalled = {stalled}
    status, _, err = cli("profile", *pair, "--timeout", 0.2)
    assert (status, counts(hub)) == (3, so_far) and "again to pick it up" in err
    hub.stalled = set()
    assert (cli("profile", *pair)[0], counts(hub)) == (0, [2, 2, 2])
    assert hub.requests.count("POST /api/v1/models/") == 2
    assert (cli("profile", *pair, "--fresh")[0], counts(hub)) == (0, [2, 2, 4])


def test_a_rerun_after_a_kill_submits_nothing_twice(hub, cli, block, own_cache):
    hub.stalled = {"link_job"}
    child = subprocess.Popen(
        [sys.executable, "-m", "tilepass", "profile", block], stderr=subprocess.DEVNULL
    )
    while not any('"link"' in file.read_text() for file in own_cache.glob("hub/*.json")):
        assert child.poll() is None
        time.sleep(0.05)
    child.kill()
    child.wait()
    hub.stalled = set()
    assert (cli("profile", block)[0], counts(hub)) == (0, [1, 1, 1])


@pytest.mark.parametrize("request_lost", ["GET .*/jobs/", "GET .*/result", "GET /files"])
def test_a_rerun_after_a_lost_connection_submits_nothing_twice(hub, cli, block, request_lost):
    hub.errors = {request_lost: "drop"}
    status, _, err = cli("profile", block)
    assert status == 3 and "cannot be reached" in err
    hub.errors = {}
    assert (cli("profile", block)[0], counts(hub)) == (0, [1, 1, 1])


def test_a_record_that_is_stale_damaged_or_newer(hub, cli, block, own_cache):
    cli("profile", block)
    hub.jobs.clear()
    assert (cli("profile", block)[0], counts(hub)) == (0, [1, 1, 1])
    (record,) = own_cache.glob("hub/*.json")
    record.write_text("{")
    assert (cli("profile", block)[0], counts(hub)) == (0, [2, 2, 2])
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    status, _, err = cli("profile", block)
    assert status == 2 and "Upgrade tilepass" in err


def no_account(hub, folder):
    (folder / "client.ini").unlink()


def broken_account(hub, folder):
    (folder / "client.ini").write_text(f"api_token = {TOKEN}")


FAULTS = {
    "no account": (no_account, "qai-hub configure"),
    "broken account": (broken_account, "qai-hub configure"),
    "refused token": ({"errors": {".": 401}}, "refused the token"),
    "rate limit on submit": ({"errors": {"POST .*jobs": 429}}, "rate limit"),
    "rate limit on poll": ({"errors": {"GET .*jobs": 429}}, "rate limit"),
    "server error": ({"errors": {"jobs": 503}}, "unavailable"),
    "not protobuf": ({"errors": {"devices": 200}}, "AI Hub failed"),
    "refused upload": ({"errors": {"POST .*models": 413}}, "refused the request"),
    "bad request": ({"errors": {"POST .*jobs": 400}}, "[token]"),
    "failed compile": ({"failing": {"compile_job"}}, "too large"),
    "failed link": ({"failing": {"link_job"}}, "Mystery is not supported"),
    "failed run": ({"failing": {"inference_job"}}, "too large"),
    "empty profile": ({"times": lambda model: []}, "profile is empty"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_has_its_message_and_never_shows_the_token(
    hub, cli, block, own_cache, capsys, fault
):
    cause, message = FAULTS[fault]
    cause(hub, block.parent) if callable(cause) else vars(hub).update(cause)
    status, out, err = cli("profile", block, "--json")
    assert status == 3 and message in err.splitlines()[-1]
    tilepass.cli.main.run(["profile", str(block), "--debug"])
    stored = "".join(file.read_text() for file in own_cache.glob("hub/*"))
    assert TOKEN not in out + err + stored + "".join(capsys.readouterr())


def test_a_failed_job_is_submitted_again_but_not_those_before_it(hub, cli, block):
    hub.failing = {"link_job"}
    cli("profile", block)
    hub.failing = set()
    assert (cli("profile", block)[0], counts(hub)) == (0, [1, 2, 1])


@pytest.mark.parametrize(
    ("device", "message"), [("Nokia", "no device"), ("Samsung Galaxy S24", "not a Hexagon V73")]
)
def test_a_wrong_device_is_refused_before_any_upload(hub, cli, block, device, message):
    status, _, err = cli("profile", block, "--device", device)
    assert (status, hub.models) == (3, {}) and message in err and "Samsung Galaxy S23" in err


def test_nothing_connects_unless_asked(hub, cli, block):
    status, out, _ = cli("profile", block, "--dry-run")
    assert status == 0 and "block.onnx" in out and "vtcm_size=8" in out
    assert "block.tile16.onnx" in cli("rewrite", block, "--profile", "--dry-run")[1]
    assert cli("rewrite", block)[0] == 0
    assert cli("rewrite", block, "--fail-below", 1)[0] == 2
    assert hub.requests == []


def test_external_weights_are_uploaded(hub, cli):
    model = cases.adain_snake()
    onnx.save(cases.adain_snake(), "a; b.onnx", save_as_external_data=True, size_threshold=100)
    assert cli("profile", "a; b.onnx")[0] == 0
    (job,) = hub.submitted("compile_job")
    oracle.assert_same_bytes(model, hub.uploaded(job.model.model_id), cases.feeds(model))
    assert "a; b" not in job.options


def test_layers_off_the_npu_are_a_loud_warning(hub, cli, block):
    hub.unit = pb.COMPUTE_UNIT_CPU
    _, out, err = cli("profile", block)
    assert "LEFT THE NPU" in out and "LEFT THE NPU" in err


@pytest.mark.parametrize(("gate", "status"), [(2, 0), (2.01, 1)])
def test_rewrite_profile_is_a_gate(hub, cli, block, gate, status):
    hub.times = twice_as_fast_when_tiled
    result = cli("rewrite", block, "--profile", "--fail-below", gate)
    assert result[0] == status and "2.00× faster" in result[1] and "✅" in result[1]


def test_rewrite_profile_measures_again_only_when_asked(hub, cli, block):
    for flags, profiles in (([], 2), ([], 2), (["--fresh"], 4)):
        assert (cli("rewrite", block, "--profile", *flags)[0], counts(hub)) == (0, [2, 2, profiles])
    hub.stalled = {"inference_job"}
    assert "without --fresh" in cli("rewrite", block, "--profile", "--fresh", "--timeout", 0.1)[2]
    for verb in ("rewrite", "tune"):
        status, _, err = cli(verb, block, "--fresh")
        assert status == 2 and "Add --profile" in err


def test_scattered_runs_give_no_time_and_pass_no_gate(hub, cli, block):
    hub.times = lambda model: [9000, 1000, 2000, 4000, 8000]
    status, out, _ = cli("rewrite", block, "--profile", "--fail-below", 0.1)
    assert status == 1 and "· runs too scattered" in out
