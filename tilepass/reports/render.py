"""``tilepass report``: any document that a verb writes, in any format."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from inspect import signature
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from shlex import quote

from tilepass.reports.blocks import Block, Chart
from tilepass.reports.charts import as_svg
from tilepass.reports.fields import field_blocks
from tilepass.reports.markdown import as_markdown
from tilepass.reports.terminal import as_text, print_blocks
from tilepass.runner.package import MANIFEST
from tilepass.support.documents import Document, parse
from tilepass.support.edited import parse_edited
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, check_destination, read_bytes, write_bytes

Source = StrPath | Document
_SUMMARIES = {
    "tilepass.build": "tilepass.reports.packages:summary_blocks",
    "tilepass.script-build": "tilepass.reports.scripts:summary_blocks",
}


# A format's class, if it is shown as its fields. Otherwise its layout, which takes that class.
# Each is imported on use, so that no verb loads another.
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
    "tilepass.hub-jobs": "targets.hub.route:JobRecord",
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


def report(sources: Source | Sequence[Source], output: StrPath | None = None) -> str:
    """The report as text. ``output`` is written as .md, .html or .svg (the first chart)."""
    items = [sources] if isinstance(sources, str | PathLike | Document) else sources
    blocks = [block for item in items for block in _blocks(item)]
    if output is None:
        return as_text(blocks)
    check_destination(output, [item for item in items if not isinstance(item, Document)])
    writer = _WRITERS.get(Path(output).suffix.lower())
    if writer is None:
        raise BadInput(f"Cannot tell a format from {output}. End it in .md, .html or .svg.")
    text = writer(blocks)
    write_bytes(output, text.encode(errors="replace"))
    return text


def show(*sources: Source) -> None:
    print_blocks([block for source in sources for block in _blocks(source)])


def markdown(source: Source) -> str:
    return as_markdown(_blocks(source))


def show_summary(document: Document) -> None:
    """What a verb ends with. A build shows only its verdict: the rest is in its report.html."""
    summary = _SUMMARIES.get(document.FORMAT)
    print_blocks(resolve_name(summary)(document) if summary else _blocks(document))


def _blocks(source: Source) -> Iterable[Block]:
    """A layout that has the parameter ``file`` is told where the document was read, if it was."""
    document, file = (
        (source, None) if isinstance(source, Document) else (read(source), Path(source))
    )
    found = resolve_name(f"tilepass.{FORMATS[document.FORMAT]}")
    layout: Callable[..., Iterable[Block]] = field_blocks if isinstance(found, type) else found
    return layout(document, file) if "file" in signature(layout).parameters else layout(document)


def document_class(format_name: str) -> type[Document]:
    found = resolve_name(f"tilepass.{FORMATS[format_name]}")
    if isinstance(found, type):
        return found
    kind: type[Document] = next(iter(signature(found).parameters.values())).annotation
    return kind


def read(source: StrPath) -> Document:
    """A stored document, or the manifest of a package or a drop-in."""
    path = Path(source)
    if (path / MANIFEST).is_file():
        path /= MANIFEST
    data = read_bytes(path)
    if data.startswith(b"\x08"):  # Every ONNX file opens with its IR version.
        from tilepass.build.drop_in.manifest import DropIn
        from tilepass.model.load import load

        with suppress(BadInput):
            if manifest := DropIn.of(load(path, compiled=True)):
                return manifest
        raise BadInput(
            f"{path} is a model, not valid JSON. Use: tilepass inspect {quote(str(path))}"
        )
    may_be_edited = b"tilepass.plan" in data
    fields = (parse_edited if may_be_edited else parse)(data, str(path))
    if fields["format"] not in FORMATS:
        raise BadInput(
            f"{path} holds {fields['format']}, which this tilepass does not know. "
            "Give a file that tilepass wrote, or upgrade tilepass."
        )
    return document_class(fields["format"]).from_fields(fields, str(path))


def _page(blocks: list[Block]) -> str:
    from tilepass.reports.html import as_html  # Spares every other verb the import of Jinja.

    return as_html(blocks)


def _picture(blocks: list[Block]) -> str:
    for block in blocks:
        if isinstance(block, Chart):
            return as_svg(block)
    raise BadInput("These results have nothing to chart. Write .md or .html instead.")


_WRITERS: dict[str, Callable[[list[Block]], str]] = {
    ".md": as_markdown,
    ".html": _page,
    ".htm": _page,
    ".svg": _picture,
}
