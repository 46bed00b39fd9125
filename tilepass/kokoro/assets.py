"""Kokoro's files: fetched from Hugging Face or given locally, and checked against the manifest."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tilepass.speech import hub
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.files import StrPath, read_failure, sha256_file

MODEL_FILE = "onnx/model.onnx"


@dataclass(frozen=True)
class Manifest(Document):
    FORMAT = "tilepass.manifest"

    repository: str
    revision: str
    licence: str
    sha256: dict[str, str]


def data_folder() -> Path:
    """The repository's ``models`` folder. A wheel carries a copy inside the package."""
    packaged = Path(__file__).parent / "models"
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "models"


@cache
def manifest() -> Manifest:
    return Manifest.load(data_folder() / "manifest.json")


def download(name: str, way_out: str, again: bool = False) -> Path:
    return hub.download(manifest().repository, name, way_out, manifest().revision, again)


def fetch(
    name: str, way_out: str = "Run again, or set HF_ENDPOINT to a mirror that has it."
) -> Path:
    """A file of the manifest. A damaged download is fetched once more."""
    for again in (False, True):
        path = download(name, way_out, again)
        if sha256_file(path) == manifest().sha256[name]:
            return path
    raise OutsideFailure(f"The downloaded {name} does not match the manifest's SHA-256. {way_out}")


def model_file(local: StrPath | None = None) -> Path:
    if local is None:
        return fetch(MODEL_FILE, "Run again, or give a local copy with --model.")
    try:
        found = sha256_file(local)
    except OSError as error:
        raise read_failure(local, error) from error
    if found != manifest().sha256[MODEL_FILE]:
        raise BadInput(
            f"{local} is not the file in the manifest (its SHA-256 is {found[:12]}...). Give "
            f"{MODEL_FILE} of {manifest().repository}, or leave out --model to download it."
        )
    return Path(local)
