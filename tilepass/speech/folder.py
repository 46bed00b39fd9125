"""The folder that ``eval`` writes. It replaces what an earlier run wrote, and nothing else."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from tilepass.speech.evaluation import PackageEvaluation
from tilepass.stored.results import Evaluation
from tilepass.support.documents import parse
from tilepass.support.errors import BadInput
from tilepass.support.files import check_folder, check_ours, read_bytes, sha256_file
from tilepass.support.interruption import uninterrupted

RESULTS = "results.json"
STOCK = "stock"
_FORMATS = (PackageEvaluation.FORMAT, Evaluation.FORMAT)


class _Phrase(msgspec.Struct):
    wav: str | None = None


class _Record(msgspec.Struct):
    """What results.json says of the WAVs. The first results named them, with no checksums."""

    phrases: list[_Phrase]
    files: dict[str, str] | None = None


def check_replaceable(folder: Path, wavs: Iterable[str]) -> dict[str, str]:
    """Gives the checksums of the WAVs that earlier runs left, by name."""
    check_folder(folder)
    # A shell empties the file before it sends --json there.
    check_ours(folder / RESULTS, lambda path: not path.stat().st_size or bool(_record(path)))
    earlier = _earlier_wavs(folder)
    for name in wavs:
        check_folder((folder / name).parent)
        if name not in earlier:
            check_ours(folder / name, lambda path: False)
    return earlier


def publish(draft: Path, folder: Path, wavs: Iterable[str]) -> None:
    """The WAVs and their record arrive together, so that the next run knows them."""
    with uninterrupted():
        for name in (*wavs, RESULTS):
            (folder / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(folder / name)


def _record(results: Path) -> _Record | None:
    with suppress(BadInput, msgspec.ValidationError):
        fields = parse(read_bytes(results), str(results))
        if fields["format"] in _FORMATS:
            return msgspec.convert(fields, _Record)
    return None


def _earlier_wavs(folder: Path) -> dict[str, str]:
    if not (record := _record(folder / RESULTS)):
        return {}
    named = [phrase.wav for phrase in record.phrases if phrase.wav]
    names = record.files or [*named, *(f"{STOCK}/{name}" for name in named)]
    found = {name: sha256_file(folder / name) for name in names if (folder / name).is_file()}
    recorded = record.files or found
    return {name: digest for name, digest in found.items() if digest == recorded[name]}
