"""Whether each window's result can go straight on to the package's outputs."""

from tilepass.build.parts import NpuPart
from tilepass.runner.package import Stream


def find_stream(pieces: object, last: NpuPart, values: object, outputs: object) -> Stream | None:
    return last.stream
