"""How each format is read and shown. Each is imported on use, so that no verb loads another."""

from collections.abc import Iterable
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

from tilepass.reports.blocks import Block
from tilepass.reports.fields import field_blocks
from tilepass.support.documents import Document

# A format's class, if it is shown as its fields. Otherwise its layout, which takes that class.
FORMATS = {
    "tilepass.bucket": "model.padding:Padding",
    "tilepass.bucketing": "reports.cutting:bucket_blocks",
    "tilepass.build": "reports.packages:build_blocks",
    "tilepass.cut": "reports.cutting:cut_blocks",
    "tilepass.drop-in": "reports.packages:drop_in_blocks",
    "tilepass.record": "build.choosing.record:Record",
    "tilepass.failed-build": "build.reporting.failure:FailedBuild",
    "tilepass.dry-run": "reports.rewriting:dry_run_blocks",
    "tilepass.emulation": "reports.summaries:emulation_blocks",
    "tilepass.evaluation": "stored.results:Evaluation",
    "tilepass.export": "kokoro.export:Export",
    "tilepass.hub-jobs": "targets.hub.record:JobRecord",
    "tilepass.inspection": "reports.inspection:inspection_blocks",
    "tilepass.manifest": "kokoro.assets:Manifest",
    "tilepass.package": "reports.packages:PackageManifest",
    "tilepass.package-evaluation": "reports.speaking:evaluation_blocks",
    "tilepass.package-speech": "reports.speaking:speech_blocks",
    "tilepass.plan": "passes.plan:Plan",
    "tilepass.projection": "reports.speaking:projection_blocks",
    "tilepass.results": "reports.performance:results_blocks",
    "tilepass.rewrite": "reports.rewriting:rewrite_blocks",
    "tilepass.run": "reports.packages:run_blocks",
    "tilepass.script-build": "reports.scripts:script_blocks",
    "tilepass.speech": "stored.results:Speech",
    "tilepass.tuning": "reports.summaries:tuning_blocks",
    "tilepass.verification": "reports.summaries:verification_blocks",
}


def lay_out(document: Document, file: Path | None) -> Iterable[Block]:
    """A layout that has the parameter ``file`` is told where the document was read, if it was."""
    found = resolve_name(f"tilepass.{FORMATS[document.FORMAT]}")
    layout = field_blocks if isinstance(found, type) else found
    takes_file = "file" in signature(layout).parameters
    blocks: Iterable[Block] = layout(document, file) if takes_file else layout(document)
    return blocks


def document_class(format_name: str) -> type[Document]:
    found = resolve_name(f"tilepass.{FORMATS[format_name]}")
    if isinstance(found, type):
        return found
    kind: type[Document] = next(iter(signature(found).parameters.values())).annotation
    return kind
