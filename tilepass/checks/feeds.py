"""Inputs for a run: read from a user's file, or made up with care."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from math import prod

import numpy as np

from tilepass.model.dims import Shapes, required_inputs, resolve, symbol_sizes
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import FLOATS, TensorType, known_size
from tilepass.model.weights import to_array
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath, read_bytes
from tilepass.support.limits import MAX_FEED_BYTES

FeedSource = StrPath | Feeds
_RATES_UP_TO = 4  # So few floats are often a speed or a scale that sets the output's length.
_USUAL_TABLE = 2
_OVERRIDE_UP_TO = 1 << 16


def read_feeds(source: FeedSource, model: Model) -> dict[str, Array]:
    """The arrays of an ``.npz`` file or a mapping, checked against the model's inputs."""
    origin = "--inputs" if isinstance(source, Mapping) else str(source)
    return checked_feeds(read_arrays(source), model, origin)


def read_arrays(source: FeedSource) -> dict[str, Array]:
    arrays = source if isinstance(source, Mapping) else read_npz(source)
    return {name: np.asarray(array) for name, array in arrays.items()}


def checked_feeds(feeds: Feeds, model: Model, origin: str) -> dict[str, Array]:
    """Raises BadInput, naming ``origin``, unless the model takes ``feeds``."""
    if missing := [name for name in required_inputs(model.proto) if name not in feeds]:
        raise BadInput(
            f"{origin} has no array for input {missing[0]!r}. Save one under each input's name: "
            f"np.savez(file, {', '.join(f'{n}=...' for n in required_inputs(model.proto))})"
        )
    try:
        symbol_sizes(model.proto, shapes_of(feeds))
    except BadInput as error:
        raise BadInput(f"{origin}: {error}") from error
    for value in model.proto.graph.input:
        kind, array = TensorType.of(value), feeds.get(value.name)
        if array is None or not kind.dtype or array.dtype.kind in "SU":
            continue
        if array.dtype != kind.numpy_dtype:
            raise BadInput(
                f"{origin} gives {value.name!r} as {array.dtype}, but the model takes "
                f"{kind.numpy_dtype}. Convert it with astype."
            )
    return dict(feeds)


def shapes_of(feeds: Feeds | None, stated: Shapes | None = None) -> Shapes:
    """The shapes of ``feeds``. One that the user ``stated`` takes precedence."""
    return {**{name: array.shape for name, array in (feeds or {}).items()}, **(stated or {})}


def read_npz(path: StrPath) -> dict[str, Array]:
    data = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(data) as archive:
            _check_size(sum(entry.file_size for entry in archive.infolist()))
        data.seek(0)
        with np.load(data, allow_pickle=False) as arrays:
            return {name: arrays[name] for name in arrays.files}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error)
        fault = "holds pickled objects, which are never loaded" if pickled else "is no whole .npz"
        raise BadInput(f"{path} {fault}. Save plain arrays with np.savez.") from error


def _check_size(size: int) -> None:
    if size > MAX_FEED_BYTES:
        raise BadInput(
            f"The inputs would take {size / 1e9:.1f} GB, and the limit for a check is "
            f"{MAX_FEED_BYTES / 1e9:.0f} GB. Give a smaller --shape, or use --no-verify."
        )


def make_feeds(graph: Graph, shapes: Shapes, free: tuple[int, int], seed: int) -> dict[str, Array]:
    """Seeded inputs. ``free`` is the batch and the length for what ``shapes`` leaves open."""
    proto, rng = graph.model.proto, np.random.default_rng(seed)
    declared = {value.name: TensorType.of(value) for value in proto.graph.input}
    resolved = resolve(proto, shapes, free)
    if untyped := [name for name in resolved if not declared[name].dtype]:
        raise CheckFailed(
            f"Cannot make up input {untyped[0]!r}, which is no tensor, so nothing can be checked. "
            "Use --no-verify."
        )
    _check_size(sum(prod(s) * declared[n].numpy_dtype.itemsize for n, s in resolved.items()))
    longest = max((shape[-1] for shape in resolved.values() if len(shape) > 1), default=1)
    feeds = {}
    for name, shape in resolved.items():
        dtype = declared[name].numpy_dtype
        values: Array
        if declared[name].dtype in FLOATS:
            is_rate = prod(shape) <= _RATES_UP_TO
            values = rng.uniform(0.8, 1.2, shape) if is_rate else rng.standard_normal(shape, "f4")
        elif dtype.kind == "O":
            values = np.full(shape, "text", object)
        elif "mask" in name.lower():
            values = np.ones(shape)
        elif dtype.kind == "b":
            values = rng.random(shape) < 0.5 if prod(shape) > 1 else np.full(shape, seed % 2 == 0)
        elif len(shape) <= 1 and re.search(r"len(gth)?s?($|_)", name.lower()):
            values = np.full(shape, longest)
        elif rows := _table_rows(name, graph):
            values = rng.integers(0, rows, shape)
        elif dtype.itemsize == 1:
            values = rng.integers(0, 128, shape)
        else:
            values = rng.integers(int(prod(shape) <= _RATES_UP_TO), _USUAL_TABLE, shape)
        feeds[name] = np.asarray(values).astype(dtype, copy=False)
    if padding := Padding.of(graph.model):
        length = padding.size if seed % 2 else max(padding.size * 3 // 4, 1)
        feeds = padding.feeds(padding.trim(feeds, length), length)
    return feeds


def other_defaults(graph: Graph, names: Iterable[str]) -> dict[str, Array]:
    """Changed values for overridable initializers, to catch a model that froze them."""
    if graph.model.proto.ir_version < 4:  # There, every initializer is listed as an input.
        return {}
    tensors = (graph.initializers[name] for name in names if name in graph.initializers)
    return {
        tensor.name: to_array(tensor, graph.model)
        * TensorType(tensor.data_type).numpy_dtype.type(0.75)
        for tensor in tensors
        if tensor.data_type in FLOATS and _RATES_UP_TO < prod(tensor.dims) <= _OVERRIDE_UP_TO
    }


def _table_rows(name: str, graph: Graph) -> int | None:
    """How many rows the tables have that ``name`` indexes, if it indexes any."""
    tables = (
        graph.shape(node.input(0))[node.attribute("axis", 0) :][:1]
        for node in graph.readers(name)
        if node.op == "Gather" and node.input(1) == name
    )
    return min((known_size(rows) for rows in tables), default=None)
