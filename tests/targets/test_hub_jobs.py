"""What the jobs of one call agree on: QAIRT's version, the chip, and iterations."""

import json

import onnx
import pytest

import tilepass
from tests.helpers import cases
from tests.helpers.hub_server import QAIRT, option
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.targets.hub import device, route
from tilepass.targets.hub.device import run_on_device
from tilepass.targets.hub.request import Request

KINDS = ("compile_job", "link_job", "inference_job")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(device, "_FIRST_PAUSE", 0.001)


def request(length, name=None, samples=0):
    net = cases.Net()
    model = net.model(net.op("Neg", net.input(shape=(1, 2, length))), (1, 2, length))
    feeds = [cases.feeds(model, seed) for seed in range(samples)]
    return Request(name or f"size {length}", load(model), feeds)


def run(*lengths, seconds=60, fresh=False, chip=DEFAULT_CHIP, **how):
    return run_on_device([request(n) for n in lengths], None, seconds, fresh, chip, **how)


def versions(hub):
    return [[option(job, "--qairt_version") for job in hub.submitted(kind)] for kind in KINDS]


def test_a_resumed_call_keeps_its_version_when_the_default_moves(hub):
    hub.stalled = {"compile_job"}
    run(4, seconds=0.01)
    hub.stalled, hub.versions = set(), {"2.50": [], "2.52": ["default"]}
    assert run(5, 4)[1]["QAIRT"] == "2.50"
    assert versions(hub) == [["2.50"] * 2] * 3
    assert run(6)[1]["QAIRT"] == "2.52"
    assert run(4, 5, 6)[1]["QAIRT"] == "2.50"
    assert versions(hub) == [["2.50", "2.50", "2.52", "2.50"]] * 3


def test_a_withdrawn_version_serves_only_what_is_finished(hub):
    run(4)
    hub.versions = {"2.9": [], "2.52": []}
    assert (run(4)[1]["QAIRT"], versions(hub)) == ("2.50", [["2.50"]] * 3)
    assert (run(4, 5)[1]["QAIRT"], versions(hub)) == ("2.52", [["2.50", "2.52", "2.52"]] * 3)


@pytest.mark.parametrize("wanted", [QAIRT, f"{QAIRT}.0", "latest"])
def test_the_flag_sets_the_version_and_loses_no_earlier_job(hub, cli, block, wanted):
    for flags in ([], ["--qairt-version", wanted]) * 2:
        status, out, _ = cli("profile", block, "--json", *flags)
        assert (status, json.loads(out)["setup"]["QAIRT"]) == (0, QAIRT if flags else "2.50")
    assert versions(hub) == [["2.50", QAIRT]] * 3


def test_a_wrong_version_is_refused_before_any_upload(hub, cli, block):
    status, _, err = cli("profile", block, "--qairt-version", "2.5")
    assert status == 3 and f"one of: {QAIRT}, 2.50, 2.9." in err
    for flags in ([], ["--dry-run"]):
        assert cli("profile", block, "--qairt-version", "2.50 --other", *flags)[0] == 2
    assert not hub.models


def test_jobs_of_the_first_release_are_picked_up_but_never_compared_with_new_ones(hub, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(route.Route, "use", lambda *_, **__: None)
        run(4, 5)
    assert "named no version" in run(4)[1]["QAIRT"]
    assert versions(hub) == [[None] * 2] * 3
    for lengths in ((5, 6), (4, 6)):
        assert run(*lengths)[1]["QAIRT"] == "2.50"
    assert versions(hub) == [[None, None, "2.50", "2.50", "2.50"]] * 3


def test_many_samples_still_leave_enough_warm_runs(hub):
    hub.times = lambda model: [9000] + [2000] * 999
    many = request(4, samples=60)
    (plain, sampled), _ = run_on_device([request(5), many], None, 60, False, DEFAULT_CHIP)
    assert [len(one.measurement.runs.warm) for one in (plain, sampled)] == [99, 19]
    assert sampled.measurement.ms == 2 and len(sampled.outputs) == 60


def test_a_chip_gives_its_device_and_its_options(hub, cli, block):
    assert cli("profile", block, "--chip", "8 Gen 3")[0] == 0
    assert {hub.submitted(kind)[0].device.name for kind in KINDS} == {"Samsung Galaxy S24"}
    assert "--chip sm8650" in cli("profile", block, "--device", "Samsung Galaxy S24")[2]
    small = tilepass.preview_profile([block], chip="qcs6490")
    assert small.device.startswith("Dragonwing RB3")
    assert small.options["compile"].endswith("--qnn_options default_graph_htp_vtcm_size=2")
    status, _, err = cli("profile", block, "--chip", "qcs6490")
    assert status == 2 and "no fp16" in err


def with_repeated_ports(length):
    made = request(length)
    graph = made.model.proto.graph
    graph.value_info.extend([*graph.input, *graph.output])
    return made


def test_ports_that_value_info_repeats_are_not_uploaded(hub):
    requests = [with_repeated_ports(4), with_repeated_ports(5)]
    runs, _ = run_on_device(requests, None, 60, False, DEFAULT_CHIP)
    assert [one.measurement.status for one in runs] == ["ok", "ok"]
    assert len(requests[0].model.proto.graph.value_info) == 2  # The caller's model is as it was.


def test_such_ports_are_removed_beside_external_weights_too(hub, block):
    model = onnx.load(block)
    model.graph.value_info.extend(model.graph.output)
    onnx.save(model, "apart.onnx", save_as_external_data=True, size_threshold=0)
    assert tilepass.profile(["apart.onnx"]).tables[0].rows[0].ours.status == "ok"


def test_an_upload_that_had_them_fails_and_is_not_picked_up(hub, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(route, "as_uploaded", lambda model: model)
        earlier.setattr(route, "repeated_ports", lambda model: [])
        (failed,), _ = run_on_device([with_repeated_ports(4)], None, 60, False, DEFAULT_CHIP)
    assert "value_info" in failed.measurement.reason
    (again,), _ = run_on_device([with_repeated_ports(4)], None, 60, False, DEFAULT_CHIP)
    assert again.measurement.status == "ok"
