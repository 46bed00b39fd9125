"""Exports Kokoro's pieces, buckets and stored plans, and compares them with their digests.

The plans in integers of release 0.1.0 are replayed too, and must give the bytes that they gave
then. Exits 1 if a file differs. It takes a few minutes.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from released import REVISION, ROOT, check_out

import tilepass
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.export import export
from tilepass.support.files import sha256_file

PLANS = "models/plans"


def main() -> int:
    lines = (ROOT / PLANS / "SHA256SUMS").read_text("utf-8").splitlines()
    expected = {name: digest for digest, name in map(str.split, lines)}
    with TemporaryDirectory() as folder:
        release = check_out(REVISION, Path(folder))
        export(folder, tuned=True)
        export(folder, tuned=True, precision="int16")
        for frames in BUCKETS:
            name = f"released.c{frames}.int16.onnx"
            plan = release / PLANS / f"generator.c{frames}.int16.plan.json"
            done = tilepass.rewrite(Path(folder, f"generator.c{frames}.onnx"), plan=plan)
            done.save(Path(folder, name))
        found = {name: sha256_file(Path(folder, name)) for name in expected}
    changed = [name for name in expected if found[name] != expected[name]]
    for name in changed:
        print(f"{name} has changed, to {found[name]}.")
    print(f"{len(expected) - len(changed)} of {len(expected)} files are the same.")
    return int(bool(changed))


if __name__ == "__main__":
    sys.exit(main())
