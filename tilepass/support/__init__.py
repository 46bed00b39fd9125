"""Errors, files, the cache and child processes. Nothing here knows ONNX."""
