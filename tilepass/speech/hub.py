"""Files from Hugging Face."""

import logging
from pathlib import Path
from urllib.parse import urlsplit

from tilepass.support.errors import OutsideFailure

log = logging.getLogger(__name__)
_REFUSALS = {401: "it needs a token", 403: "access is denied", 404: "it has no such file"}


def download(
    repository: str, name: str, way_out: str, revision: str | None = None, again: bool = False
) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if again or not try_to_load_from_cache(repository, name, revision=revision):
            log.info("Fetching %s from %s", name, repository)
        return Path(hf_hub_download(repository, name, revision=revision, force_download=again))
    except Exception as error:  # The client raises those of its HTTP library too.
        raise OutsideFailure(
            f"Cannot download {name} from {repository}: {_cause(error)}. {way_out}"
        ) from error


def _cause(error: BaseException) -> str:
    """The client blames the connection for any answer without Hugging Face's own headers."""
    inner: BaseException | None = error
    while inner is not None:
        status = getattr(getattr(inner, "response", None), "status_code", None)
        if status in _REFUSALS:
            from huggingface_hub.constants import ENDPOINT

            return f"{urlsplit(ENDPOINT).hostname} answers that {_REFUSALS[status]} ({status})"
        inner = inner.__cause__ or inner.__context__
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
