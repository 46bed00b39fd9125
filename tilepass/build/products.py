"""What a build can make of a checked draft: a package, a drop-in, or a folder of drop-ins."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tilepass.build import destination
from tilepass.build.checking.cases import Case, Cases
from tilepass.build.checking.checking import DRAFT
from tilepass.build.drop_in import destination as drop_in
from tilepass.build.loop import Settled
from tilepass.build.reporting.failure import FailedBuild, is_a_report, report_path
from tilepass.build.reporting.outcome import Build
from tilepass.build.reporting.verdict import Verdict, weigh, weigh_drop_in
from tilepass.build.script.outcome import ScriptBuild
from tilepass.runner.package import Check
from tilepass.support.errors import CheckFailed


class Finished(NamedTuple):
    """What a report says of the product. Only a drop-in has the provider's ``options``."""

    verdict: Verdict
    checks: list[Check]
    bytes: dict[str, int]
    options: dict[str, str] | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class AsPackage:
    target: Path

    def check_replaceable(self, inputs: Iterable[Path]) -> None:
        destination.check_replaceable(self.target, inputs)

    def finish(self, folder: Path, settled: Settled) -> Finished:
        package, contents, cases = settled.package, settled.contents, settled.cases
        sizes: Counter[str] = Counter()
        for name, file in package.files.items():
            sizes[name.partition("/")[0]] += file.bytes
        timed = _timed(cases)
        verdict = weigh(folder, contents.original.model, timed.input, timed.feeds)
        return Finished(verdict, package.checks, dict(sizes))

    def publish(self, folder: Path, outcome: Build) -> None:
        from tilepass.reports.render import report  # The layouts import this package's documents.

        report(outcome.portable(), folder / destination.REPORT)
        destination.publish(folder, self.target)


@dataclass(frozen=True)
class AsDropIn:
    target: Path
    beside: Mapping[str, bytes]

    def check_replaceable(self, inputs: Iterable[Path]) -> None:
        drop_in.check_replaceable(self.target, inputs, self.beside)

    def finish(self, folder: Path, settled: Settled) -> Finished:
        contents, made, timed = settled.contents, settled.drop_in, _timed(settled.cases)
        assert made
        verdict = weigh_drop_in(folder / DRAFT, contents.original.model, timed.input, timed.feeds)
        sizes = {self.target.name: (folder / DRAFT).stat().st_size}
        spill = round(sum(graph.spill_bytes or 0 for graph in made.graphs) / 1e6)
        note = f"Once open, it holds {spill} MB of spill buffers, one for each window."
        return Finished(verdict, made.checks, sizes, made.target.options, (note,) if spill else ())

    def publish(self, folder: Path, outcome: Build) -> None:
        drop_in.publish(folder / DRAFT, self.target, self.beside)


def publish_folder(folder: Path, outcome: ScriptBuild) -> None:
    from tilepass.reports.render import report

    portable = replace(outcome, output=Path(outcome.output).resolve().name)
    portable.save(folder / destination.SCRIPT_RESULT)
    report(portable, folder / destination.REPORT)
    destination.publish(folder, Path(outcome.output))


def failed(failure: FailedBuild, target: Path) -> CheckFailed:
    """Leaves the report beside ``target``, unless a file of the user's has its name."""
    from tilepass.reports.render import report

    path, where = report_path(target), ""
    if not path.exists() or is_a_report(path):
        report(failure, path)
        where = f" {path} has what was tried."
    return CheckFailed(f"{failure.message}{where} Try next: {failure.try_next}")


def _timed(cases: Cases) -> Case:
    return next(case for case in cases.cpu if case.is_given)
