"""Makes the drop-in of a package that has passed, checks the file itself, and puts it in place."""

from dataclasses import replace
from pathlib import Path

from tilepass.build.cases import WHOLE
from tilepass.build.checking import examined, first_fault
from tilepass.build.drop_in.linking import link
from tilepass.build.drop_in.manifest import DropIn
from tilepass.build.loop import Settled
from tilepass.model.encoding import encode
from tilepass.model.load import Model
from tilepass.runner.package import Check
from tilepass.support.errors import CheckFailed
from tilepass.support.files import write_pieces

DRAFT = "drop-in.onnx"


def checked_drop_in(folder: Path, settled: Settled) -> DropIn:
    """Leaves the file in ``folder`` as ``DRAFT``."""
    package, settings = settled.package, settled.contents.settings
    model, manifest = link(folder, package, settled.contents)
    write_pieces(folder / DRAFT, encode(Model(model)))
    checks = _checks(folder / DRAFT, settled, None)
    if settings.emulate:
        checks += _checks(folder / DRAFT, settled, manifest.chip)
    of_steps = [check for check in package.checks if check.scope != WHOLE]
    manifest = replace(manifest, checks=checks + of_steps)
    manifest.write_into(model)
    write_pieces(folder / DRAFT, encode(Model(model)))
    return manifest


def _checks(path: Path, settled: Settled, chip: str | None) -> list[Check]:
    cases, min_snr = (
        settled.cases.emulator if chip else settled.cases.cpu,
        settled.contents.settings.min_snr,
    )
    findings = examined(path, [cases], settled.reference, chip, min_snr)
    if failed := first_fault(findings):
        raise CheckFailed(f"As a drop-in: {failed.fault} Nothing was written. Build a package.")
    return [one.check for one in findings]
