import json

import numpy as np

from tests.helpers.packages import normed_feeds


def test_a_package_goes_through_one_link_job(normed, hub, cli):
    np.savez("in.npz", **normed_feeds(70))
    status, out, _ = cli("profile", normed.path, "--inputs", "in.npz", "--json")
    small, large = (row["ours"] for row in json.loads(out)["tables"][0]["rows"])
    assert status == 0 and small["source"] == "device" and small["ms"] and large["ms"]
    assert [len(hub.submitted(kind)) for kind in ("compile_job", "link_job")] == [2, 1]
    assert small["snr_db"] == {} and large["snr_db"]["window_out0"] > 40


def test_a_dry_run_lists_the_graphs_and_a_missing_chip_is_refused(normed, cli):
    status, out, _ = cli("profile", normed.path, "--dry-run")
    assert status == 0 and "npu, 64 frames" in out and "npu, 96 frames" in out
    status, _, err = cli("profile", normed.path, "--dry-run", "--chip", "8 Elite")
    assert status == 2 and "no binary for sm8750" in err
