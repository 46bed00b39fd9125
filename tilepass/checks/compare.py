"""Two values: are their bytes equal, how far apart are they, and could they have differed?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilepass.model.runtime import Array

SNR_LIMIT_DB = 300.0  # Stands for infinity, which JSON cannot hold.


@dataclass(frozen=True)
class Difference:
    """How far one value is from another.

    ``max_abs_diff`` is None where no number says it: other shapes, text, a new NaN.
    """

    equal: bool
    max_abs_diff: float | None
    snr_db: float
    informative: bool
    mismatch: str | None = None


def snr_db(reference: Array, actual: Array) -> float:
    """Signal over error, from -300 (a new NaN or infinity) to 300 (no error)."""
    signal, error = _signal_and_error(reference, actual)
    if not np.isfinite(error).all():
        return -SNR_LIMIT_DB
    if not error.any():
        return SNR_LIMIT_DB
    with np.errstate(all="ignore"):
        ratio = 20 * np.log10(np.linalg.norm(signal) / np.linalg.norm(error))
    return float(np.clip(np.nan_to_num(ratio, nan=-SNR_LIMIT_DB), -SNR_LIMIT_DB, SNR_LIMIT_DB))


def missed_db(snr: float) -> str:
    """Rounded down, or a near miss would read as enough."""
    return f"{np.floor(round(10 * snr, 6)) / 10:.1f} dB"


def is_informative(value: Any) -> bool:
    """All NaN, empty, or one number throughout would look the same after almost any fault."""
    return any(_varies(array) for array in _arrays(value))


def blind_values(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Those that are NaN, empty or constant in every run, and so can show no fault."""
    return [name for name in runs[0] if _is_blind([run[name] for run in runs])]


def _is_blind(values: list[Any]) -> bool:
    first, *others = values
    # One integer is often a length, which is rightly the same in every run.
    if others and isinstance(first, np.ndarray) and first.size == 1 and first.dtype.kind in "fb":
        finite = [value for value in values if is_informative(value)]
        return all(compare(finite[0], value).equal for value in finite)
    return not any(map(is_informative, values))


def nan_share(value: Any) -> float:
    floats = [array for array in _arrays(value) if array.size and array.dtype.kind in "fV"]
    return max((float(np.isnan(array).mean()) for array in floats), default=0.0)


def compare(reference: Any, actual: Any) -> Difference:
    ours, theirs = _arrays(reference), _arrays(actual)
    informative = is_informative(reference)
    kinds = [", ".join(f"{a.dtype}{list(a.shape)}" for a in side) for side in (ours, theirs)]
    if kinds[0] != kinds[1]:
        return Difference(False, None, -SNR_LIMIT_DB, informative, " against ".join(kinds))
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if not _same_bytes(a, b)]
    if not pairs:
        return Difference(True, 0.0, SNR_LIMIT_DB, informative)
    if any(_is_text(a) for a, _ in pairs):
        return Difference(False, None, -SNR_LIMIT_DB, informative, "other text")
    largest = max(float(np.abs(_signal_and_error(a, b)[1]).max()) for a, b in pairs)
    snr = min(snr_db(a, b) for a, b in pairs)
    return Difference(False, largest if np.isfinite(largest) else None, snr, informative)


def _arrays(value: Any) -> list[Array]:
    """A tensor, or the tensors of a sequence, a map or an optional."""
    if isinstance(value, list):
        return [array for item in value for array in _arrays(item)]
    if isinstance(value, dict):
        return [np.asarray(list(value)), np.asarray(list(value.values()))]
    return [] if value is None else [np.asarray(value)]


def _is_text(array: Array) -> bool:
    return array.dtype.kind in "OSU"


def _same_bytes(one: Array, other: Array) -> bool:
    return bool((one == other).all()) if _is_text(one) else one.tobytes() == other.tobytes()


def _varies(array: Array) -> bool:
    if _is_text(array) or array.size == 0:
        return array.size > 0
    finite = array[np.isfinite(array)]
    return finite.size > 0 and (array.size == 1 or bool((finite != finite[0]).any()))


def _signal_and_error(reference: Array, actual: Array) -> tuple[Array, Array]:
    """Where both hold the same NaN or infinity there is neither. Any other is an infinite error."""
    with np.errstate(all="ignore"):
        ours, theirs = (np.asarray(a).astype(np.float64).ravel() for a in (reference, actual))
        agree = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        error = np.where(agree, 0, ours - theirs)
    return np.where(np.isfinite(ours), ours, 0), np.where(np.isnan(error), np.inf, error)
