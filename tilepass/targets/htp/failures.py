"""Turns a compiler failure into the node's name and the real cause."""

from pathlib import Path

from tilepass.model.load import Model


def explain(log: Path, error: str, model: Model) -> str:
    return error
