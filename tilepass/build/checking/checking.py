"""Runs the cases of a step or of a whole package, and says what the first that fails shows."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tilepass.build.checking.cases import WHOLE, Case, Cases, Reference
from tilepass.build.checking.examiner import Examined, Examiner
from tilepass.build.drop_in.linking import link
from tilepass.build.drop_in.manifest import DropIn
from tilepass.build.request import Settings
from tilepass.build.writing.assembly import Contents, write_manifest
from tilepass.checks.compare import SNR_LIMIT_DB
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.model.encoding import encode
from tilepass.model.load import Model, load
from tilepass.runner.package import Check, HostStep, Package
from tilepass.support import children
from tilepass.support.files import write_pieces

# In fp32 only the order of sums differs, which a model that ends in exp() still magnifies.
MIN_CPU_SNR_DB = 60.0
DRAFT = "drop-in.onnx"
_MOST_RUNNERS = 4
_BYTES_FOR_A_RUNNER = 4e9


def least_on(chip: str | None, min_snr: float) -> float:
    return min_snr if chip else max(MIN_CPU_SNR_DB, min_snr)


def examined(
    folder: Path,
    groups: Sequence[Sequence[Case]],
    reference: Reference,
    chip: str | None,
    min_snr: float,
) -> list[Examined]:
    """Up to the first fault. Each group has a runner of its own, which holds only its graphs."""

    def examine(cases: Sequence[Case]) -> list[Examined]:
        found: list[Examined] = []
        children.give_memory_back()
        with closing(Examiner(folder, reference, chip, least_on(chip, min_snr))) as examiner:
            for finding in filter(None, map(examiner.examine, cases)):
                found.append(finding)
                if finding.fault:
                    break
        return found

    # The emulator uses one core. The CPU's runs are quick, and take more memory.
    affordable = max(int(children.memory_limit() / _BYTES_FOR_A_RUNNER), 1) if chip else 1
    findings: list[Examined] = []
    with children.pool(min(children.cores(), affordable, _MOST_RUNNERS)) as pool:
        for found in pool.map(examine, filter(None, groups)):
            findings += found
            if first_fault(found):
                break
    return findings


def first_fault(findings: Sequence[Examined]) -> Examined | None:
    return next((one for one in findings if one.fault), None)


def checked(
    folder: Path, package: Package, cases: Cases, reference: Reference, settings: Settings
) -> tuple[Package, Examined | None]:
    """``package`` with its checks from end to end, and the one that failed, if any.

    Its files are in ``folder``. Its host's fusions are turned off if they cost bits.
    """
    write_manifest(folder, package)
    if not (
        settings.optimize_host
        and _fusions_are_harmless(folder, package, cases, reference, settings)
    ):
        steps = [
            replace(s, optimize=False) if isinstance(s, HostStep) else s for s in package.steps
        ]
        package = replace(package, steps=steps)
        write_manifest(folder, package)
    findings = _from_end_to_end(folder, cases, reference, settings)
    package = replace(package, checks=[*(one.check for one in findings), *package.checks])
    write_manifest(folder, package)
    return package, first_fault(findings)


def linked(
    folder: Path, package: Package, contents: Contents, cases: Cases, reference: Reference
) -> tuple[DropIn, Examined | None]:
    """The same for the drop-in of a package that has passed. It is left there as ``DRAFT``."""
    model, manifest = link(folder, package, contents)
    write_pieces(folder / DRAFT, encode(Model(model)))
    del model  # The checks hold several copies of their own.
    findings = _from_end_to_end(folder / DRAFT, cases, reference, contents.settings)
    of_steps = [check for check in package.checks if check.scope != WHOLE]
    manifest = replace(manifest, checks=[*(one.check for one in findings), *of_steps])
    manifest.write_into(model := load(folder / DRAFT, compiled=True).proto)
    write_pieces(folder / DRAFT, encode(Model(model)))
    failed = first_fault(findings)
    return manifest, failed and replace(failed, fault=f"As a drop-in: {failed.fault}")


def _from_end_to_end(
    path: Path, cases: Cases, reference: Reference, settings: Settings
) -> list[Examined]:
    """The check of a whole package or drop-in: on the CPU, and then in each chip's emulator."""
    findings = examined(path, [cases.cpu], reference, None, settings.min_snr)
    for chip in settings.chips:
        if settings.emulate and not first_fault(findings):
            findings += examined(path, [cases.emulator], reference, chip.name, settings.min_snr)
    return findings


def _fusions_are_harmless(
    folder: Path, package: Package, cases: Cases, reference: Reference, settings: Settings
) -> bool:
    """If so, the checks find these runs cached. If not, the shortest mostly shows it."""
    if not any(isinstance(step, HostStep) for step in package.steps):
        return True
    by_size = sorted(cases.cpu, key=lambda case: sum(array.size for array in case.feeds.values()))
    with closing(Examiner(folder, reference, None, least_on(None, settings.min_snr))) as examiner:
        return all(_is_close(one.check) for one in map(examiner.examine, by_size) if one)


def _is_close(check: Check) -> bool:
    """A pitch must keep every bit, since the last one moves every later sample."""
    return check.snr_db >= MIN_SNR_DB and all(
        one.snr_db >= (SNR_LIMIT_DB if one.kind == "pitch" else MIN_SNR_DB) for one in check.figures
    )
