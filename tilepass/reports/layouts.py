"""Which function lays out which format. Each is imported on use, so that no verb loads another."""

from collections.abc import Callable, Iterable
from pkgutil import resolve_name
from typing import get_type_hints

from tilepass.reports.blocks import Block
from tilepass.support.documents import Document

LAYOUTS = {
    "tilepass.bucket": "stored:padding_blocks",
    "tilepass.bucketing": "preparing:bucket_blocks",
    "tilepass.build": "packages:build_blocks",
    "tilepass.cut": "preparing:cut_blocks",
    "tilepass.drop-in": "stored:drop_in_blocks",
    "tilepass.dry-run": "rewriting:dry_run_blocks",
    "tilepass.emulation": "summaries:emulation_blocks",
    "tilepass.evaluation": "kokoro:evaluation_blocks",
    "tilepass.export": "kokoro:export_blocks",
    "tilepass.hub-jobs": "stored:jobs_blocks",
    "tilepass.inspection": "regions:inspection_blocks",
    "tilepass.manifest": "stored:manifest_blocks",
    "tilepass.package": "stored:package_blocks",
    "tilepass.package-evaluation": "speaking:evaluation_blocks",
    "tilepass.package-speech": "speaking:speech_blocks",
    "tilepass.plan": "stored:plan_blocks",
    "tilepass.projection": "speaking:projection_blocks",
    "tilepass.results": "performance:results_blocks",
    "tilepass.rewrite": "rewriting:rewrite_blocks",
    "tilepass.run": "packages:run_blocks",
    "tilepass.speech": "kokoro:speech_blocks",
    "tilepass.tuning": "summaries:tuning_blocks",
    "tilepass.verification": "summaries:verification_blocks",
}
# Their layouts get the folder of the WAVs too.
CORPORA = ("tilepass.evaluation", "tilepass.package-evaluation")


def layout_of(format_name: str) -> Callable[..., Iterable[Block]]:
    layout: Callable[..., Iterable[Block]] = resolve_name(
        f"tilepass.reports.{LAYOUTS[format_name]}"
    )
    return layout


def document_class(format_name: str) -> type[Document]:
    """The type of the layout's first parameter."""
    kind: type[Document] = next(iter(get_type_hints(layout_of(format_name)).values()))
    return kind
