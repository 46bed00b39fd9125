"""A model's bytes, in pieces.

protobuf encodes a message into one buffer that it keeps doubling, which for a large model is slow
and takes several times its size. A node or a tensor at a time gives the same bytes.
"""

from google.protobuf.message import EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from tilepass.model.load import Model
from tilepass.support.errors import BadInput

_PROTOBUF_LIMIT = 2**31 - 1
_LENGTH_DELIMITED = 2


def encode(model: Model) -> list[bytes]:
    try:
        pieces = _pieces(model.proto)
    except (EncodeError, ValueError):
        pieces = []
    if not 0 < sum(map(len, pieces)) <= _PROTOBUF_LIMIT:
        raise BadInput(
            f"{model.name} does not fit ONNX's 2 GB limit for one file. Save it with external "
            "data and pass its path."
        )
    return pieces


def _pieces(message: Message) -> list[bytes]:
    if len(UnknownFieldSet(message)):  # Fields of a newer ONNX survive only in the whole.
        return [_whole(message)]
    pieces = []
    for field, value in message.ListFields():
        if field.name == "graph":
            pieces += _framed(field.number, _pieces(value))
        elif field.name in ("node", "initializer"):
            tag = _tag(field.number)
            for body in map(_whole, value):
                pieces += (tag + _varint(len(body)), body)
        elif isinstance(value, bytes):  # Text that is not UTF-8 can be read, but not assigned.
            pieces += _framed(field.number, [value])
        else:
            pieces.append(_whole(type(message)(**{field.name: value})))
    return pieces


def _whole(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def _framed(number: int, body: list[bytes]) -> list[bytes]:
    return [_tag(number) + _varint(sum(map(len, body))), *body]


def _tag(number: int) -> bytes:
    return _varint(number << 3 | _LENGTH_DELIMITED)


def _varint(number: int) -> bytes:
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    groups.append(number)
    return bytes(groups)
