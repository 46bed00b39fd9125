import json

import numpy as np
import pytest

from tests.helpers.hub_server import QAIRT, option
from tests.helpers.packages import normed_feeds, windowed_feeds
from tilepass.build.profiling import profile_package
from tilepass.targets.hub import device


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(device, "_FIRST_PAUSE", 0.001)


def test_a_package_sends_its_own_binary_with_its_own_version(normed, hub, cli):
    hub.package = normed.path
    np.savez("in.npz", **normed_feeds(70))
    status, out, _ = cli("profile", normed.path, "--inputs", "in.npz", "--json")
    small, large = (row["ours"] for row in json.loads(out)["tables"][0]["rows"])
    assert status == 0 and small["source"] == "device" and small["ms"] and large["ms"]
    assert small["snr_db"] == {} and large["snr_db"]["window_out0"] > 40
    assert not hub.submitted("compile_job") and not hub.submitted("link_job")
    binary = (normed.path / "sm8550/context.bin").read_bytes()
    jobs = hub.submitted("inference_job")
    assert [hub.archive(job.model.model_id)["context.bin"] for job in jobs] == [binary] * 2
    assert {option(job, "--qairt_version") for job in jobs} == {QAIRT}  # The default is 2.50.
    assert small["context_bytes"] == len(binary)


def test_a_drop_in_gives_markdown_with_each_time_beside_its_estimate(drop_in, hub, cli):
    np.savez("in.npz", **windowed_feeds(50))
    status, out, _ = cli("profile", drop_in.path, "--inputs", "in.npz")
    (row,) = (line for line in out.splitlines() if line.startswith("| npu, 64 frames"))
    assert status == 0 and "2.00 ms" in row and "the simulator" in row and "estimate" in row
    assert "check passed" in out and "onnxruntime-qnn" in out and "Galaxy S23" in out
    (job,) = hub.submitted("inference_job")
    assert hub.archive(job.model.model_id)["context.bin"] in drop_in.path.read_bytes()


def test_a_device_that_gives_other_numbers_fails(drop_in, hub, cli, monkeypatch):
    right = hub._infer
    monkeypatch.setattr(hub, "_infer", lambda *job: [[-a for a in run] for run in right(*job)])
    np.savez("in.npz", **windowed_feeds(50))
    status, out, _ = cli("profile", drop_in.path, "--inputs", "in.npz")
    assert status == 1 and "check failed" in out


def test_a_rerun_picks_the_jobs_up_and_another_version_uploads_nothing(windowed, hub):
    hub.stalled = {"inference_job"}
    assert profile_package(windowed.path, timeout=1e-9).measurements[-1].status == "timeout"
    hub.stalled, hub.versions["3.0"] = set(), []
    for settings, jobs in (({}, 1), ({"fresh": True}, 2), ({"qairt_version": "3.0"}, 3)):
        assert profile_package(windowed.path, **settings).measurements[-1].ms == 2
        assert (len(hub.models), len(hub.jobs)) == (1, jobs)


def test_only_a_runtime_that_is_as_new_as_the_binary_is_asked_for(windowed, hub, cli):
    del hub.versions[QAIRT]
    hub.versions.pop("2.50", None)
    status, _, err = cli("profile", windowed.path)
    assert status == 3 and "none after 2.9" in err and not hub.models
    hub.versions |= {"3.1": ["default"], "3.0": []}
    status, _, err = cli("profile", windowed.path, "--qairt-version", "2.9")
    assert status == 2 and "one of: 3.1, 3.0." in err and not hub.models
    assert profile_package(windowed.path).setup["QAIRT"] == "3.0"


def test_a_dry_run_lists_the_graphs_and_a_missing_chip_is_refused(normed, cli):
    status, out, _ = cli("profile", normed.path, "--dry-run")
    assert status == 0 and "npu, 64 frames" in out and "npu, 96 frames" in out
    assert f"--qairt_version {QAIRT}" in out
    status, _, err = cli("profile", normed.path, "--dry-run", "--chip", "8 Elite")
    assert status == 2 and "no binary for sm8750" in err
