"""Names each step for what it is, from the scopes that the exporter gave its layers."""

import re
from collections import Counter
from collections.abc import Sequence

from onnx import ModelProto, NodeProto

Scope = tuple[str, ...]
_LAYERS = {"Attention", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul"}
# As model code abbreviates them. The last three are VITS's.
_WORDS = {
    **{"enc": "encoder", "dec": "decoder", "attn": "attention", "proj": "projection"},
    **{"enc_p": "text encoder", "dp": "duration predictor", "sdp": "duration predictor"},
}
_LISTS = {"block", "blocks", "layer", "layers", "model", "net"}  # They name nothing.
_MOST_SCOPES = 3
_NEARLY_ALL = 0.9
_MOST_LAYERS_UNNAMED = 0.2


def titles(steps: Sequence[ModelProto]) -> list[str]:
    """For a model's steps, in their order. No two get the same."""
    layers = [
        [_scope(node) for node in step.graph.node if node.op_type in _LAYERS] for step in steps
    ]
    names, found, before = _scope_names(layers), [], 0
    for index, own in enumerate(layers):
        if not own:
            ends = {0: "input", len(steps) - 1: "output"}
            found.append([f"{ends[index]} processing" if index in ends else "glue"])
        else:
            first, last = before + 1, before + len(own)
            found.append(
                names[index] or [f"layers {first}–{last}" if first < last else f"layer {last}"]
            )
        before += len(own)
    total, so_far = Counter(name for own in found for name in own), Counter[str]()

    def numbered(name: str) -> str:
        so_far[name] += 1
        return f"{name} ({so_far[name]} of {total[name]})" if total[name] > 1 else name

    return [", ".join(map(numbered, own)) for own in found]


def _scope_names(layers: list[list[Scope]]) -> list[list[str]]:
    """Each step's outermost scopes, below those that hold the whole model."""
    depth = _shared_depth([scope for own in layers for scope in own])
    if sum(map(bool, layers)) == 1:  # One step holds it all.
        whole = next((scope[:depth] for own in layers for scope in own if scope), ())
        return [[_in_words(whole[-1]) if whole else "network"]] * len(layers)
    outer = [_main_scopes(own, depth) for own in layers]
    found = []
    for own, scopes in zip(layers, outer, strict=True):
        is_shared = len(scopes) == 1 and sum(scopes[0] in others for others in outer) > 1
        inner = Counter(scope[depth + 1] for scope in own if len(scope) > depth + 1)
        nearly_all = [name for name, count in inner.items() if count >= _NEARLY_ALL * len(own)]
        found.append(list(map(_in_words, nearly_all if is_shared and nearly_all else scopes)))
    return found


def _main_scopes(layers: list[Scope], depth: int) -> list[str]:
    """In the model's order, or none if they would leave much of the step unnamed."""
    counts = Counter(scope[depth] for scope in layers if len(scope) > depth)
    main = {name for name, count in counts.most_common(_MOST_SCOPES) if count >= len(layers) / 10}
    is_named = sum(counts[name] for name in main) >= (1 - _MOST_LAYERS_UNNAMED) * len(layers)
    return [name for name in counts if name in main and is_named]


def _shared_depth(scopes: list[Scope]) -> int:
    if scopes.count(()) > _MOST_LAYERS_UNNAMED * len(scopes):
        return 0
    levels = [len(set(names)) == 1 for names in zip(*filter(None, scopes), strict=False)]
    return [*levels, False].index(False)


def _scope(node: NodeProto) -> Scope:
    """From PyTorch's metadata, or else the node's name. Numbers and initials name nothing."""
    metadata = {entry.key: entry.value for entry in node.metadata_props}
    modules = re.findall(r"'([^']*)'", metadata.get("pkg.torch.onnx.name_scopes", ""))[:-1]
    path = modules[-1] if modules else node.name.rpartition("/")[0]
    words = (re.sub(r"_?\d+$", "", word) for word in re.split("[/.]", path))
    scope: list[str] = []
    for word in words:
        is_repeat = scope and word in (scope[-1], f"{scope[-1]}s")  # As in flow/flows.
        if (len(word) > 2 or word in _WORDS) and word not in _LISTS and not is_repeat:
            scope.append(word)
    return tuple(scope)


def _in_words(scope: str) -> str:
    words = [scope] if scope in _WORDS else filter(None, scope.split("_"))
    return " ".join(_WORDS.get(word, word) for word in words)
