"""Files from Hugging Face."""

import logging
from pathlib import Path

from tilepass.support.errors import OutsideFailure

log = logging.getLogger(__name__)


def download(
    repository: str, name: str, way_out: str, revision: str | None = None, again: bool = False
) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if again or not try_to_load_from_cache(repository, name, revision=revision):
            log.info("Fetching %s from %s", name, repository)
        return Path(hf_hub_download(repository, name, revision=revision, force_download=again))
    except Exception as error:  # The client raises those of its HTTP library too.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise OutsideFailure(
            f"Cannot download {name} from {repository}: {cause.rstrip('.')}. {way_out}"
        ) from error
