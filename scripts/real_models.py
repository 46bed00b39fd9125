"""Rewrites other people's models, whole and with no further flags, and prints a Markdown table.

The PyTorch exports need: pip install torch onnxscript transformers
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import hf_hub_download

import tilepass
from tilepass.reports.blocks import Cell, Grid
from tilepass.reports.markdown import as_markdown

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PUBLISHED = {
    "Kokoro-82M": (KOKORO, "onnx/model.onnx"),
    "Kokoro-82M, quantized": (KOKORO, "onnx/model_quantized.onnx"),
    "Piper, ljspeech-medium": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ),
    "MiniLM-L6-v2": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
}
WAYS: dict[str, dict[str, Any]] = {
    "--tile 16": {"tile": 16},
    "--conv-tiles": {"conv_tiles": True},
    "--fold": {"fold": True},
}


def models(folder: Path) -> Iterator[tuple[str, Path]]:
    from torch_models import exported

    yield from ((name, Path(hf_hub_download(*place))) for name, place in PUBLISHED.items())
    yield from exported(folder)


def outcome(path: Path, how: dict[str, Any]) -> Cell:
    summary = tilepass.rewrite(path, **how).summary
    reasons = Counter(
        r.split(": ", 1)[-1].split(";")[0] for one in summary.regions for r in one.reasons
    )
    verdict = summary.verification.verdict if summary.verification else "unchanged"
    left = [f"{count} left: {reason}" for reason, count in reasons.most_common(2)]
    return [f"{summary.regions_rewritten} of {len(summary.regions)}, {verdict}", *left]


def main() -> None:
    rows: list[list[Cell]] = []
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        for name, path in models(Path(folder)):
            rows.append([name, *(outcome(path, how) for how in WAYS.values())])
            print(rows[-1])
    print(as_markdown([Grid(["Model", *(f"Regions with {way}" for way in WAYS)], rows)]), end="")


if __name__ == "__main__":
    main()
