"""Runs inside the user's script, as its sitecustomize, and shows each call of a model to the build.

That Python may be another one, without tilepass, so this imports only what onnxruntime needs.
"""

from __future__ import annotations

import hashlib
import json
import os
import random
import sys
import time
import uuid
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

ASKED, ANSWERED = ".asked", ".answered"
PAUSE_SECONDS = 0.002
_FOLDER = Path(__file__).parent
_SEED = 0


def write_message(path: Path, *parts: Any) -> None:
    """Each part is a dictionary of arrays. The file appears whole."""
    import numpy as np

    names = np.array(json.dumps([list(part) for part in parts]))
    with path.with_suffix(".draft").open("wb") as file:
        np.savez(file, names, *(array for part in parts for array in part.values()))
    path.with_suffix(".draft").replace(path)


def read_message(path: Path) -> list[dict[str, Any]]:
    import numpy as np

    with np.load(path) as archive:
        names, *arrays = archive.values()
    rest = iter(arrays)
    return [{name: next(rest) for name in part} for part in json.loads(str(names))]


def _ask(model: str, feeds: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    """The outputs that the script is to get in place of the model's own."""
    asked = _FOLDER / f"{uuid.uuid4().hex}{ASKED}"
    write_message(asked, {"model": model}, _tensors(feeds), _tensors(outputs))
    while not (answer := asked.with_suffix(ANSWERED)).exists():
        if not _FOLDER.exists():
            raise SystemExit("The build that ran this script has ended.")
        time.sleep(PAUSE_SECONDS)
    (replaced,) = read_message(answer)
    answer.unlink()
    return replaced


def _tensors(values: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    return {n: v for n, v in values.items() if isinstance(v, np.ndarray) and v.dtype != object}


def _as_array(value: Any, kind: str) -> Any:
    """onnxruntime also takes an OrtValue, or a list of numbers."""
    import numpy as np

    if isinstance(value, list) and kind.startswith("tensor(") and kind != "tensor(string)":
        return np.array(value, "float32" if kind == "tensor(float)" else kind[7:-1])
    return value.numpy() if hasattr(value, "is_tensor") and value.is_tensor() else value


def _watch_onnxruntime(module: Any) -> None:
    module.set_seed(_SEED)
    session = module.InferenceSession
    open_it, run_it = session.__init__, session.run

    def opened(self: Any, path_or_bytes: Any, *args: Any, **kwargs: Any) -> None:
        open_it(self, path_or_bytes, *args, **kwargs)
        if isinstance(path_or_bytes, bytes):
            self._tilepass_model = hashlib.sha256(path_or_bytes).hexdigest()
        else:  # Not resolved: a model hub's cache links each name to a file with none.
            self._tilepass_model = os.path.abspath(path_or_bytes)  # noqa: PTH100
        _ask(self._tilepass_model, {}, {})

    def run(self: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        results = run_it(self, output_names, input_feed, run_options)
        names = output_names or [one.name for one in self.get_outputs()]
        kinds = {one.name: one.type for one in self.get_inputs()}
        feeds = {name: _as_array(one, kinds.get(name, "")) for name, one in input_feed.items()}
        outputs = {name: results[place] for place, name in enumerate(names)}
        outputs.update(_ask(self._tilepass_model, feeds, outputs))
        return [outputs[name] for name in names]

    session.__init__, session.run = opened, run


def _seed_numpy(module: Any) -> None:
    module.seed(_SEED)
    make, seeds = module.default_rng, random.Random(_SEED)
    module.default_rng = lambda seed=None: make(seeds.getrandbits(64) if seed is None else seed)


_AFTER_IMPORT: dict[str, Callable[[Any], object]] = {
    "onnxruntime": _watch_onnxruntime,
    "numpy.random": _seed_numpy,
    "torch": lambda module: module.manual_seed(_SEED),
}


class _Finder:
    """Waits for the script's own imports, since it may set their variables first."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in _AFTER_IMPORT else None
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            load(module)
            _AFTER_IMPORT[name](module)

        spec.loader.exec_module = exec_module
        return spec


if __name__ == "sitecustomize":
    random.seed(_SEED)
    sys.meta_path.insert(0, _Finder())
    _hidden = PathFinder.find_spec(__name__, [one for one in sys.path if Path(one) != _FOLDER])
    if _hidden and _hidden.loader:
        _hidden.loader.exec_module(module_from_spec(_hidden))
