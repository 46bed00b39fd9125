"""Files from Hugging Face."""

from pathlib import Path

from tilepass.support.errors import OutsideFailure


def download(
    repository: str, name: str, way_out: str, revision: str | None = None, again: bool = False
) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision, force_download=again))
    except Exception as error:  # The client raises those of its HTTP library too.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise OutsideFailure(
            f"Cannot download {name} from {repository}: {cause.rstrip('.')}. {way_out}"
        ) from error
