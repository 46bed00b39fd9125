"""The ids of what was submitted for one model, saved as soon as each exists."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import UNSET, UnsetType

from tilepass.support.documents import Document, NewerVersion
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)


@dataclass
class JobRecord(Document):
    """What was submitted for one model.

    ``ids`` is by step: "upload", "compile", "link", and "profile ..." for each set of feeds.
    """

    FORMAT = "tilepass.hub-jobs"

    ids: dict[str, str] = field(default_factory=dict)
    context_bytes: int | None = None
    qairt_version: str | UnsetType = UNSET  # The first release named none.


def read_record(path: Path) -> JobRecord:
    try:
        return JobRecord.load(path) if path.exists() else JobRecord()
    except NewerVersion:
        raise
    except BadInput:
        log.warning("The job record %s is damaged, so its jobs are submitted again.", path)
        return JobRecord()
