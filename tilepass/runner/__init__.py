"""Runs a package. Nothing here imports more than numpy and onnxruntime."""

from tilepass.runner.package import Package
from tilepass.runner.results import Call, Result
from tilepass.runner.runner import Runner
from tilepass.runner.windows import TooLong

__all__ = ["Call", "Package", "Result", "Runner", "TooLong"]
