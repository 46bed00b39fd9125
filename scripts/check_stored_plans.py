"""Exports Kokoro's pieces, buckets and eight stored plans, and compares them with their digests.

Exits 1 if a file differs from models/plans/SHA256SUMS. It takes a few minutes.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tilepass.kokoro.export import export
from tilepass.support.files import sha256_file

DIGESTS = Path(__file__).parents[1] / "models" / "plans" / "SHA256SUMS"


def main() -> int:
    expected = dict(line.split()[::-1] for line in DIGESTS.read_text("utf-8").splitlines())
    with TemporaryDirectory() as folder:
        export(folder, tuned=True)
        export(folder, tuned=True, precision="int16")
        changed = [name for name in expected if sha256_file(Path(folder, name)) != expected[name]]
    for name in changed:
        print(f"{name} has changed.")
    print(f"{len(expected) - len(changed)} of {len(expected)} files are the same.")
    return int(bool(changed))


if __name__ == "__main__":
    sys.exit(main())
