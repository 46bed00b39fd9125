"""The document that ``verify`` writes, and that ``rewrite`` includes."""

from dataclasses import dataclass, field
from typing import Literal

from tilepass.support.documents import Document

MIN_SNR_DB = 100.0  # What a rewrite that changes bits must keep, in fp32.
Agreement = Literal["bit-exact", "close", "differs", "inconclusive"]


@dataclass(frozen=True)
class Divergence:
    """The first tensor that goes wrong, and the node of the first model that makes it."""

    tensor: str
    node: str
    op: str
    max_abs_diff: float | None
    snr_db: float
    cause: str | None = None


@dataclass(frozen=True, kw_only=True)
class Verification(Document):
    """The result of comparing two models.

    ``close`` is not bit-exact, but above the SNR asked for. ``runs`` gives each run's shapes.
    """

    FORMAT = "tilepass.verification"

    verdict: Agreement
    passed: bool
    max_abs_diff: float | None = None
    snr_db: float | None = None
    runs: list[dict[str, list[int]]] = field(default_factory=list)
    differing: list[str] = field(default_factory=list)
    first_difference: Divergence | None = None
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
