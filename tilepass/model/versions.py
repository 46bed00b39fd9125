"""Models that are stamped with a newer version than onnxruntime loads."""

import re

_OPSET = re.compile(r"support for domain (\S*) is till opset (\d+)")
_IR = re.compile(r"Unsupported model IR version: (\d+), max supported IR version: (\d+)")


def too_new(message: str) -> str | None:
    """The version that would load, and the way there, if onnxruntime's ``message`` is about one."""
    if found := _OPSET.search(message):
        domain, newest = found.groups()
        return (
            f"this onnxruntime loads {domain or 'ai.onnx'} only up to opset {newest}. Export the "
            f"model for opset {newest}, convert it with onnx.version_converter, or upgrade "
            "onnxruntime"
        )
    if found := _IR.search(message):
        return (
            f"it has IR version {found[1]}, and this onnxruntime loads up to {found[2]}. Save it "
            f"with model.ir_version = {found[2]}, or upgrade onnxruntime"
        )
    return None
