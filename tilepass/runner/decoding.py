"""JSON values into dataclasses. Elsewhere msgspec does this, but the runner must do without."""

from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from tilepass.runner.lengths import Time


def decode(value: Any, kind: Any, place: str = "$") -> Any:
    """Raises ValueError, naming the place. Keys that ``kind`` does not know are ignored."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return decode(value, _member(value, arguments), place)
    if origin is list and isinstance(value, list):
        return [decode(item, arguments[0], f"{place}[{n}]") for n, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: decode(item, arguments[1], f"{place}.{key}") for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        if kind is Time:  # In the file, a length's numbers lie beside its axis.
            value = {**value, "length": value}
        known, types = {}, get_type_hints(kind)
        for one in fields(kind):
            if one.name in value:
                known[one.name] = decode(value[one.name], types[one.name], f"{place}.{one.name}")
            elif one.default is MISSING and one.default_factory is MISSING:
                raise ValueError(f"{place}.{one.name} is missing")
        return kind(**known)
    is_plain = type(value) is kind or (kind is float and type(value) is int)
    if kind is Any or is_plain or (origin is Literal and value in arguments):
        return value
    raise ValueError(f"{place} cannot be {str(value)[:40]!r}")


def _member(value: Any, members: tuple[Any, ...]) -> Any:
    """Of a union: None, or the class that the value's ``kind`` names, or else the first."""
    if value is None and NoneType in members:
        return NoneType
    tag = value.get("kind") if isinstance(value, dict) else None
    return next((one for one in members if getattr(one, "kind", "") == tag), members[0])
