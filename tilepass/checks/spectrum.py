"""How far apart two waveforms sound, and which of a model's outputs are waveforms."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import Shape
from tilepass.passes.ops.table import rule_of

MOST_MEL_DB = 1.0
_WINDOW, _HOP, _BANDS = 1024, 256, 80
_FLOOR_DB = 80.0  # Below the original's peak.
_SAMPLE_RATE = 22_050  # A graph does not tell its own, which would only move the bands a little.
_INVERSE_STFT = ("DFT", "Col2Im")
_UPSAMPLING = ("ConvTranspose", "Resize", *_INVERSE_STFT)


def log_mel_distance(expected: Array, actual: Array) -> float:
    """The mean absolute difference of their mel bands, in dB."""
    if expected.shape != actual.shape or not np.isfinite([expected, actual]).all():
        return _FLOOR_DB
    ours, theirs = _mel_bands(actual), _mel_bands(expected)
    floor = max(theirs.max() * 10 ** (-_FLOOR_DB / 20), np.finfo(np.float32).tiny)
    return float(np.abs(20 * np.log10(np.maximum(ours, floor) / np.maximum(theirs, floor))).mean())


def _mel_bands(waveform: Array) -> Array:
    """Of the magnitude, by frame and band."""
    samples = waveform.ravel().astype(float)
    padded = np.pad(samples, _WINDOW // 2, "reflect" if samples.size else "constant")
    frames = sliding_window_view(padded, _WINDOW)[::_HOP] * np.hanning(_WINDOW + 1)[:-1]
    bands: Array = np.abs(np.fft.rfft(frames)) @ _filters()
    return bands


@cache
def _filters() -> Array:
    """Triangles that are evenly spaced in mels, by bin and band. Each takes a mean."""
    mels = np.log1p(np.fft.rfftfreq(_WINDOW, 1 / _SAMPLE_RATE) / 700)
    places = mels / mels[-1] * (_BANDS + 1)
    triangles = np.maximum(1 - np.abs(places[:, None] - np.arange(1, _BANDS + 1)), 0)
    filters: Array = triangles / triangles.sum(axis=0)
    return filters


def waveforms(graph: Graph) -> Iterator[tuple[str, set[str]]]:
    """The outputs that are upsampled and end in one channel over time, and what each comes of."""
    for name in sorted(graph.outputs):
        sources = graph.upstream([name], _read_for_values)
        near = _producers(graph.upstream([name], _read_after_the_layers), graph)
        last = [node for node in near if _is_layer(node)]
        is_upsampled = any(node.op in _UPSAMPLING for node in _producers(sources, graph))
        if is_upsampled and last and all(_gives_samples(node, graph) for node in last):
            yield name, sources


def _producers(names: Iterable[str], graph: Graph) -> list[Node]:
    return [graph.producer[name] for name in names if name in graph.producer]


def _read_for_values(node: Node) -> Iterable[str]:
    return () if rule_of(node.op).reads_only_shape else node.reads


def _read_after_the_layers(node: Node) -> Iterable[str]:
    return () if _is_layer(node) else _read_for_values(node)


def _is_layer(node: Node) -> bool:
    return rule_of(node.op).is_layer or node.op in _INVERSE_STFT


def _gives_samples(layer: Node, graph: Graph) -> bool:
    if layer.op in _INVERSE_STFT:
        return True
    if layer.op not in ("Conv", "ConvTranspose"):
        return False
    kernel: Shape = graph.shape(layer.input(1))
    if layer.op == "Conv":
        return len(kernel) == 3 and kernel[0] == 1
    return len(kernel) == 3 and kernel[1] == layer.attribute("group", 1) == 1
