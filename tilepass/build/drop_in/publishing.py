"""Makes the drop-in of a package that has passed, checks the file itself, and puts it in place."""

from dataclasses import replace
from pathlib import Path

from tilepass.build.cases import WHOLE
from tilepass.build.checking import first_fault, from_end_to_end
from tilepass.build.drop_in.linking import link
from tilepass.build.drop_in.manifest import DropIn
from tilepass.build.loop import Settled
from tilepass.model.encoding import encode
from tilepass.model.load import Model
from tilepass.support.errors import CheckFailed
from tilepass.support.files import write_pieces

DRAFT = "drop-in.onnx"


def checked_drop_in(folder: Path, settled: Settled) -> DropIn:
    """Leaves the file in ``folder`` as ``DRAFT``."""
    package, settings = settled.package, settled.contents.settings
    model, manifest = link(folder, package, settled.contents)
    write_pieces(folder / DRAFT, encode(Model(model)))
    findings = from_end_to_end(
        folder / DRAFT, [manifest.chip], settled.cases, settled.reference, settings
    )
    if failed := first_fault(findings):
        raise CheckFailed(f"As a drop-in: {failed.fault} Nothing was written. Build a package.")
    checks = [one.check for one in findings]
    of_steps = [check for check in package.checks if check.scope != WHOLE]
    manifest = replace(manifest, checks=checks + of_steps)
    manifest.write_into(model)
    write_pieces(folder / DRAFT, encode(Model(model)))
    return manifest
