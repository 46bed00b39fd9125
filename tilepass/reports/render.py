"""``tilepass report``: any document that a verb writes, in any format."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from tilepass.build.outcome import Build
from tilepass.build.running import RunSummary
from tilepass.checks.verification import Verification
from tilepass.kokoro.evaluation import Evaluation
from tilepass.kokoro.export import Export
from tilepass.kokoro.projection import Projection
from tilepass.kokoro.speak import Speech
from tilepass.pipeline.bucket import Bucketing
from tilepass.pipeline.cut import Cutting
from tilepass.pipeline.emulate import Emulation
from tilepass.pipeline.inspection import Inspection
from tilepass.pipeline.rewrite import Summary
from tilepass.reports import packages, preparing, speaking, speech, summaries
from tilepass.reports.blocks import Block, Chart
from tilepass.reports.charts import as_svg
from tilepass.reports.markdown import as_markdown
from tilepass.reports.performance import results_blocks
from tilepass.reports.regions import inspection_blocks
from tilepass.reports.terminal import as_text, print_blocks
from tilepass.speech.evaluation import PackageEvaluation
from tilepass.speech.speak import PackageSpeech
from tilepass.support.documents import Document, parse
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, check_destination, read_bytes, write_bytes
from tilepass.targets.hub.request import DryRun
from tilepass.targets.results import Results
from tilepass.tuning.outcome import Tuning

Source = StrPath | Document
_LAYOUTS: dict[type[Document], Callable[[Any], Iterable[Block]]] = {
    Results: results_blocks,
    Build: packages.build_blocks,
    RunSummary: packages.run_blocks,
    Cutting: preparing.cut_blocks,
    Bucketing: preparing.bucket_blocks,
    Inspection: inspection_blocks,
    Summary: summaries.rewrite_blocks,
    Verification: summaries.verification_blocks,
    Emulation: summaries.emulation_blocks,
    Tuning: summaries.tuning_blocks,
    DryRun: summaries.dry_run_blocks,
    Projection: speech.projection_blocks,
    Export: speech.export_blocks,
    Speech: speech.speech_blocks,
    PackageSpeech: speaking.speech_blocks,
}
# These get the folder of their WAVs too.
_CORPUS_LAYOUTS: dict[type[Document], Callable[[Any, Path], Iterable[Block]]] = {
    Evaluation: speech.evaluation_blocks,
    PackageEvaluation: speaking.evaluation_blocks,
}


def report(sources: Source | Sequence[Source], output: StrPath | None = None) -> str:
    """The report as text. ``output`` is written as .md, .html or .svg (the first chart)."""
    items = [sources] if isinstance(sources, str | PathLike | Document) else sources
    blocks = [block for item in items for block in _blocks(item)]
    if output is None:
        return as_text(blocks)
    writer = _WRITERS.get(Path(output).suffix.lower())
    if writer is None:
        raise BadInput(f"Cannot tell a format from {output}. End it in .md, .html or .svg.")
    check_destination(output, [item for item in items if not isinstance(item, Document)])
    text = writer(blocks)
    write_bytes(output, text.encode(errors="replace"))
    return text


def show(*sources: Source) -> None:
    print_blocks([block for source in sources for block in _blocks(source)])


def _blocks(source: Source) -> Iterable[Block]:
    document = source if isinstance(source, Document) else _read(source)
    if isinstance(document, Evaluation | PackageEvaluation):
        beside = [] if isinstance(source, Document) else [Path(source).parent]
        folders = [*beside, Path(document.folder)]
        wav = next((phrase.wav for phrase in document.phrases if phrase.wav), "")
        found = (folder for folder in folders if (folder / wav).is_file())
        return _CORPUS_LAYOUTS[type(document)](document, next(found, folders[0]))
    return _LAYOUTS[type(document)](document)


def _read(path: StrPath) -> Document:
    fields = parse(read_bytes(path), str(path))
    kinds: list[type[Document]] = [*_LAYOUTS, *_CORPUS_LAYOUTS]
    for kind in kinds:
        if fields["format"] == kind.FORMAT:
            return kind.from_fields(fields, str(path))
    raise BadInput(
        f"{path} holds {fields['format']}, which has no report. Give what --json prints for a verb."
    )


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
