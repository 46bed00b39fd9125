import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from functools import partial

import grimp
import numpy as np
import onnx
import pytest

from tests.helpers import cases
from tilepass import stages
from tilepass.chips import CHIPS, DEFAULT_CHIP
from tilepass.model.load import Model, load
from tilepass.passes.lower import lower
from tilepass.recipes import RECIPES
from tilepass.stages import Slot, digest, fresh, stage
from tilepass.support import source
from tilepass.support.errors import BadInput

pytestmark = pytest.mark.usefixtures("own_cache")
MADE = []


def noted(size: int, *_) -> bytes:
    MADE.append(size)
    return bytes(size)


def is_made(*arguments):
    MADE.clear()
    assert stage("", noted, *arguments) == bytes(arguments[0])
    return bool(MADE)


def holding(value):
    return lambda: value


def test_whatever_differs_in_an_argument_changes_the_key():
    plain, labelled, other = (cases.adain_snake((1, 8, 16)) for _ in range(3))
    labelled.metadata_props.add(key="padding", value="8")
    other.graph.initializer[0].raw_data = bytes(len(other.graph.initializer[0].raw_data))
    zeros = np.zeros((2, 3), np.float32)
    values = [
        *(None, 0, 1, 1.5, True, "1", b"1", [1], [[1]], [[], 1], [1, []], {1}, {1: 1}),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, zeros, zeros.T, zeros + 1, zeros.view(np.int32)),
        *map(Model, (plain, labelled, other)),
        *(replace(DEFAULT_CHIP, **{one.name: None}) for one in fields(DEFAULT_CHIP)),
        *CHIPS.values(),
        *(holding(1), holding(2), lambda: 1, lambda: 2, partial(noted, 1), partial(noted, 2)),
    ]
    assert len(set(map(digest, values))) == len(values)
    assert digest([Model(plain), (1.0, zeros)]) == digest((Model(plain).copy(), [1, zeros.copy()]))


def test_a_file_counts_by_its_content_and_what_is_unknown_is_refused(tmp_path):
    keys = set()
    for channels in (16, 16, 32):
        (tmp_path / "w").unlink(missing_ok=True)
        onnx.save(
            cases.adain_snake((1, channels, 16), channels),
            tmp_path / "m.onnx",
            save_as_external_data=True,
            location="w",
        )
        keys.add(digest(tmp_path / "w"))
    model = load(tmp_path / "m.onnx")
    before = digest(model)
    (tmp_path / "w").write_bytes((tmp_path / "w").read_bytes()[::-1])
    assert len(keys) == 2 and digest(model) != before
    with pytest.raises(TypeError, match="keyed by"):
        digest(object())


def test_the_compilers_version_is_in_every_key(monkeypatch):
    assert is_made(1) and not is_made(1)
    assert "onnxruntime-qnn" in stages._LIBRARIES
    monkeypatch.setattr(stages, "_libraries", lambda: {"onnxruntime-qnn": "99"})
    assert is_made(1)


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("tilepass", cache_dir=None)


def test_a_key_holds_every_module_that_a_parser_finds(imports):
    for module in imports.modules - {"tilepass"}:
        found = imports.find_modules_directly_imported_by(module) - {"tilepass"}
        assert found <= source.reached(module), module


def test_no_stage_depends_on_a_report_the_command_line_or_a_text_rule(imports):
    for module in imports.find_modules_that_directly_import("tilepass.stages"):
        if module.split(".")[1] not in ("speech", *RECIPES):
            folders = {name.split(".")[1] for name in source.reached(module)}
            assert not folders & {"reports", "cli", "speech", "text"}, module


def test_an_edit_changes_the_key_of_what_reaches_it(tmp_path, monkeypatch):
    def forget():
        for function in (source.revision, source._read, source._file):
            function.cache_clear()

    def key_after_editing(name):
        with (tmp_path / "tilepass" / name).open("a") as file:
            file.write("\n")
        forget()
        return digest(lower)

    before, ignore = digest(lower), shutil.ignore_patterns("__pycache__")
    shutil.copytree(source._ROOT / "tilepass", tmp_path / "tilepass", ignore=ignore)
    monkeypatch.setattr(source, "_ROOT", tmp_path)
    try:
        assert key_after_editing("cli/main.py") == before
        assert key_after_editing("support/errors.py") != before
    finally:
        forget()


def test_a_fresh_run_makes_everything_once_more():
    assert is_made(1)
    with fresh():
        assert is_made(1) and not is_made(1)
    assert not is_made(1)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_full_cache_loses_only_what_it_used_longest_ago(own_cache, monkeypatch):
    monkeypatch.setenv("TILEPASS_CACHE_GB", "0.0001")
    lesson = Slot("schedules", str, 1, lasting=True)
    lesson.write("learnt")
    strangers = [own_cache / "hub/job.json", own_cache / "stages/noted" / ("0" * 32)]
    for path in strangers:
        path.parent.mkdir(parents=True)
        path.write_text("not made here")
    for number in range(12):
        assert is_made(20_000, number)
        assert not is_made(20_000, 0)
        for path in own_cache.rglob("*"):  # A clock may be too coarse to tell them apart.
            os.utime(path, (0, path.stat().st_mtime - 1))
        assert size_of(own_cache) <= 100_000
    assert not is_made(20_000, 11) and is_made(20_000, 1)
    assert lesson.read() == "learnt" and all(path.exists() for path in strangers)
    assert is_made(200_000) and not is_made(20_000, 0)
    monkeypatch.setenv("TILEPASS_CACHE_GB", "lots")
    with pytest.raises(BadInput, match="TILEPASS_CACHE_GB"):
        is_made(5)


def test_threads_that_evict_each_others_entries_get_right_answers(monkeypatch):
    monkeypatch.setenv("TILEPASS_CACHE_GB", "0.0001")
    sizes = [20_000 + number % 9 for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda size: len(stage("", noted, size)), sizes)) == sizes


def test_weights_are_stored_once_and_a_model_that_lost_one_is_absent(own_cache):
    model = cases.adain_snake((1, 128, 16), 128)
    slots = [Slot("model", onnx.ModelProto, number) for number in range(3)]
    for slot in slots:
        slot.write(model)
    assert slots[2].read() == model and size_of(own_cache) < 1.2 * model.ByteSize()
    next(own_cache.glob("stages/weights/*")).unlink()
    assert slots[0].read() is None
