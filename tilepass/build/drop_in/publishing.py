"""Makes the drop-in of a package that has passed, checks the file itself, and puts it in place."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tilepass.build.assembly import Contents
from tilepass.build.cases import WHOLE, Cases
from tilepass.build.checking import MIN_CPU_SNR_DB
from tilepass.build.drop_in.linking import link
from tilepass.build.drop_in.manifest import DropIn
from tilepass.build.examiner import Examiner
from tilepass.model.encoding import encode
from tilepass.model.load import Model
from tilepass.runner.package import Check, Package
from tilepass.support.errors import CheckFailed
from tilepass.support.files import write_pieces

DRAFT = "drop-in.onnx"


def checked_drop_in(folder: Path, package: Package, contents: Contents, cases: Cases) -> DropIn:
    """Leaves the file in ``folder`` as ``DRAFT``."""
    model, manifest = link(folder, package, contents)
    write_pieces(folder / DRAFT, encode(Model(model)))
    checks = _checks(folder / DRAFT, cases, None, max(MIN_CPU_SNR_DB, contents.min_snr))
    if contents.emulate:
        checks += _checks(folder / DRAFT, cases, manifest.chip, contents.min_snr)
    of_steps = [check for check in package.checks if check.scope != WHOLE]
    manifest = replace(manifest, checks=checks + of_steps)
    manifest.write_into(model)
    write_pieces(folder / DRAFT, encode(Model(model)))
    return manifest


def _checks(path: Path, cases: Cases, chip: str | None, least: float) -> list[Check]:
    wanted = [case for case in (cases.emulator if chip else cases.cpu) if case.scope == WHOLE]
    with closing(Examiner(path, cases, chip, least)) as examiner:
        findings = list(filter(None, map(examiner.examine, wanted)))
    for one in findings:
        if one.fault:
            raise CheckFailed(f"As a drop-in: {one.fault} Nothing was written. Build a package.")
    return [one.check for one in findings]
