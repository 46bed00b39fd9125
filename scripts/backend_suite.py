"""Runs the pass, unchecked, over the ONNX package's own backend test models."""

import logging
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests

import tilepass
from tilepass.checks.compare import compare
from tilepass.checks.feeds import make_feeds
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import LaidOut, cpu_session, run
from tilepass.support.children import workspace

WAYS: dict[str, dict[str, Any]] = {
    "tile 1": {"tile": 1},
    "tile 2": {"tile": 2},
    "tile 4, conv tiles": {"tile": 4, "conv_tiles": True},
    "2 rows": {"rows": 2},
}


def suite() -> Iterator[tuple[str, ModelProto, list[Any] | None]]:
    """Each model's name, the model, and its first inputs if the suite has any."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        for case in collect_testcases():
            yield case.name, case.model, list(case.data_sets[0][0])
    for case in load_model_tests(kind="simple"):
        folder = Path(case.model_dir)
        yield case.name, onnx.load(folder / "model.onnx"), None
    for path in sorted(Path(DATA_DIR, "light").glob("*.onnx")):
        yield path.stem, onnx.load(path), None


def outputs(model: ModelProto, feeds: dict[str, Any]) -> dict[str, Any]:
    with workspace() as folder:
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return run(cpu_session(LaidOut(folder / "model.onnx")), feeds)


def feeds_for(model: ModelProto, given: list[Any] | None) -> dict[str, Any]:
    if given is None:
        return make_feeds(Graph(Model(model)), {}, (1, 8), seed=0)
    arrays = [
        numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.asarray(v) for v in given
    ]
    return dict(zip(required_inputs(model), arrays, strict=True))


def judge(model: ModelProto, given: list[Any] | None, how: dict[str, Any]) -> str:
    result = tilepass.rewrite(model, **how, verify=False).model
    if result == model:
        return "unchanged"
    onnx.checker.check_model(result, full_check=True)
    try:
        feeds = feeds_for(model, given)
        expected = outputs(model, feeds)
    except Exception:
        return "rewritten and valid; onnxruntime cannot run the original"

    def agrees(candidate: ModelProto) -> bool:
        actual = outputs(candidate, feeds)
        return all(compare(value, actual[name]).equal for name, value in expected.items())

    if agrees(result):
        return "rewritten, same bytes"
    # No rule can foresee where onnxruntime rounds fp16, so there the check decides.
    has_fp16 = any(kind.dtype == TensorProto.FLOAT16 for kind in Graph(Model(model)).types.values())
    if has_fp16 and agrees(tilepass.rewrite(model, **how).model):
        return "fp16: same bytes once the check left regions whole"
    raise ValueError("the bytes differ")


def main() -> None:
    logging.disable(logging.WARNING)
    import onnxruntime as ort  # After tilepass, which turns its telemetry off.

    ort.set_default_logger_severity(4)
    counts: dict[str, Counter[str]] = {way: Counter() for way in WAYS}
    rewritten, total = set(), 0
    for name, model, given in suite():
        total += 1
        for way, how in WAYS.items():
            if name.startswith("light") and how.get("tile"):
                how = {**how, "tile": 16 * how["tile"]}  # Whole networks have wide layers.
            try:
                outcome = judge(model, given, how)
            except Exception as error:
                outcome = "FAILED"
                print(f"{name}, {way}: {type(error).__name__}: {error}", file=sys.stderr)
            counts[way][outcome] += 1
            rewritten |= {name} if outcome.startswith("rewritten") else set()
    print(
        f"onnx {onnx.__version__}: {total} models, {len(rewritten)} rewritten in at least one way"
    )
    for way, outcomes in counts.items():
        print(f"{way}: {dict(outcomes)}")
    sys.exit(any(outcomes["FAILED"] for outcomes in counts.values()))


if __name__ == "__main__":
    main()
