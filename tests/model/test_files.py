"""Side files, interruptions, limits, and what a model carries besides its graph."""

import itertools
import multiprocessing
import os
import shutil
import signal

import onnx
import pytest

import tilepass
from tests.helpers import cases, oracle
from tilepass.model.external import locate
from tilepass.support.cache import Entry, locked

MODEL = cases.adain_snake()
posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no fork, and guards symlinks")


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "in" / "m.onnx"
    path.parent.mkdir()
    onnx.save(cases.adain_snake(), path, save_as_external_data=True, location="w.data")
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    "location", ["../w.data", "absolute", "link", "a/../../w.data", "..\\w.data"]
)
@posix
def test_external_data_outside_the_folder_is_refused(external, location):
    outside = (external.parent / "w.data").rename(external.parent.parent / "w.data")
    (external.parent / "link").symlink_to(outside)
    relocate(external, str(outside) if location == "absolute" else location)
    with pytest.raises(tilepass.BadInput, match="outside its own folder"):
        tilepass.inspect(external)


def test_a_short_side_file_is_refused(external):
    os.truncate(external.with_name("w.data"), 100)
    with pytest.raises(tilepass.BadInput, match="truncated"):
        tilepass.rewrite(external)


@posix
def test_a_hugging_face_cache_of_symlinks_works(external, tmp_path):
    snapshot = tmp_path / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    for number, file in enumerate(list(external.parent.iterdir())):
        (snapshot / file.name).symlink_to(file.rename(file.with_name(f"blob{number}")))
    done = tilepass.rewrite(snapshot / "m.onnx", output=tmp_path / "out.onnx")
    assert done.summary.verification.verdict == "bit-exact"
    oracle.assert_same_bytes(MODEL, tmp_path / "out.onnx", cases.feeds(MODEL))


def test_a_side_file_is_never_the_output_and_a_stale_one_is_removed(external, tmp_path):
    with pytest.raises(tilepass.BadInput, match="is the input"):
        tilepass.rewrite(external, output=external.with_name("w.data"))
    for how in ({"tile": 16}, {"conv_tiles": True, "tile": 8}):
        tilepass.rewrite(external, **how, output=tmp_path / "out.onnx", verify=False)
    assert len(list(tmp_path.glob("*.data"))) == 1


@pytest.mark.parametrize("kept", ["keep.onnx", "out.onnx.bak", "elsewhere/keep.onnx"])
@pytest.mark.parametrize("how", [shutil.copy, shutil.move])
def test_a_rerun_leaves_the_weights_of_an_earlier_output(external, tmp_path, kept, how):
    output, kept = tmp_path / "out.onnx", tmp_path / kept
    if how is shutil.copy and kept.parent != tmp_path:
        kept = tmp_path / "no suffix"  # A copy elsewhere has no weights beside it to lose.
    tilepass.rewrite(external, 16, output=output, verify=False)
    kept.parent.mkdir(exist_ok=True)
    how(output, kept)
    for tile in (8, 4):
        tilepass.rewrite(external, tile, conv_tiles=True, output=output, verify=False)
    back = kept.rename(tmp_path / "back.onnx")
    oracle.assert_same_bytes(MODEL, back, cases.feeds(MODEL))
    assert len(list(tmp_path.glob("*.data"))) == 2


@pytest.mark.parametrize("length", [None, "0", ""])
def test_the_optional_fields_of_external_data_may_be_left_out(external, tmp_path, length):
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        fields |= {"length": length, "offset": fields.get("offset", "").lstrip("0") or None}
        del tensor.external_data[:]
        for key in fields if tensor.data_location else ():
            if fields[key] is not None:
                tensor.external_data.add(key=key, value=fields[key])
    external.write_bytes(model.SerializeToString())
    tilepass.rewrite(external, conv_tiles=True, output=tmp_path / "out.onnx", verify=False)
    oracle.assert_same_bytes(MODEL, tmp_path / "out.onnx", cases.feeds(MODEL))


@pytest.mark.parametrize(
    ("kind", "length"),
    [("INT4", 8), ("UINT2", 4), ("FLOAT4E2M1", 8), ("FLOAT8E4M3FN", 15), ("INT64", 120)],
)
def test_a_length_that_is_left_out_follows_from_the_type(external, kind, length):
    tensor = onnx.TensorProto(dims=[3, 5], data_type=getattr(onnx.TensorProto, kind))
    tensor.external_data.add(key="location", value="w.data")
    assert locate(tensor, external).length == length


@pytest.mark.parametrize("verb", ["rewrite", "inspect", "estimate", "emulate", "tune"])
def test_a_compiled_model_is_called_so(cli, tmp_path, verb):
    net = cases.Net()
    wrapper = net.model(net.op("EPContext", net.input(), domain="com.microsoft"))
    files = {
        "w.onnx": (wrapper.SerializeToString(), "already compiled"),
        "m.ort": (b"\x14\0\0\0ORTM\xff", ".ort format"),
        "m.bin": (b"\0\0\0\2\xff", "context binary"),
    }
    for name, (data, cause) in files.items():
        (tmp_path / name).write_bytes(data)
        status, _, err = cli(verb, name)
        assert status == 2 and cause in err and "ONNX model that it was" in err


def write_until_step(source, output, step, fault):
    """Rewrites, with a kill or a full disk in place of the given sync or rename."""
    calls = itertools.count()

    def faulty(real):
        def call(*arguments):
            if next(calls) == step:
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(28, "No space left on device")
            return real(*arguments)

        return call

    os.fsync, os.replace = faulty(os.fsync), faulty(os.replace)
    tilepass.rewrite(source, 8, output=output, verify=False)


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("step", range(4))
@posix
def test_a_fault_at_any_step_leaves_model_and_side_file_together(external, tmp_path, step, fault):
    earlier, output = cases.residual_add(), tmp_path / "out" / "m.onnx"
    onnx.save(cases.residual_add(), tmp_path / "earlier.onnx", save_as_external_data=True)
    tilepass.rewrite(tmp_path / "earlier.onnx", output=output, verify=False)
    before = set(output.parent.iterdir())
    child = multiprocessing.get_context("fork").Process(
        target=write_until_step, args=(external, output, step, fault)
    )
    child.start()
    child.join()
    assert child.exitcode == (-signal.SIGKILL if fault == "kill" else 1)
    oracle.assert_same_bytes(earlier, output, cases.feeds(earlier))
    assert fault == "kill" or set(output.parent.iterdir()) == before


def count_once():
    entry = Entry("counts", "shared")
    for _ in range(20):
        with locked(entry.path):
            entry.write(str(int(entry.read() or 0) + 1).encode())


@posix
def test_two_runs_share_the_cache(own_cache):
    children = [multiprocessing.get_context("fork").Process(target=count_once) for _ in range(2)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert Entry("counts", "shared").read() == b"40"


def test_too_many_nodes_are_refused(monkeypatch):
    monkeypatch.setattr("tilepass.passes.views.emit.MAX_NODES", 100)
    with pytest.raises(tilepass.BadInput, match="wider --tile"):
        tilepass.rewrite(MODEL, 4)


@pytest.mark.parametrize(("depth", "refused"), [(24, False), (25, True)])
def test_the_limit_on_nesting(depth, refused):
    net = cases.Net()
    inner = net.adain(net.input())
    leaf = cases.Net(prefix="leaf")
    leaf.output(leaf.op("Neg", inner))
    body = leaf.graph()
    for level in range(depth - 1):
        outer = cases.Net(prefix=f"level{level}")
        outer.output(outer.op("If", "flag", then_branch=body, else_branch=leaf.graph()))
        body = outer.graph()
    flag = net.input("flag", (), onnx.TensorProto.BOOL)
    model = net.model(net.op("If", flag, then_branch=body, else_branch=leaf.graph()))
    if refused:
        with pytest.raises(tilepass.BadInput, match="24 deep"):
            tilepass.rewrite(model)
    else:
        assert tilepass.rewrite(model).summary.verification.passed


def test_a_chain_longer_than_the_recursion_limit():
    net = cases.Net()
    x = net.input()
    for _ in range(3000):
        x = net.op("Neg", x)
    assert oracle.ops(tilepass.rewrite(net.model(x), verify=False).model)["Neg"] == 9000


def test_a_cycle_is_refused_and_nodes_out_of_order_are_not():
    model = cases.adain_snake()
    model.graph.node.reverse()
    oracle.assert_same_bytes(MODEL, tilepass.rewrite(model, verify=False).model, cases.feeds(MODEL))
    model.graph.node[-1].input[0] = model.graph.node[0].output[0]
    with pytest.raises(tilepass.BadInput, match="cycle"):
        tilepass.rewrite(model)
