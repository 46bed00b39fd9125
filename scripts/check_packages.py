"""Builds each export from one input, and emulates it on new ones, shorter and longer.

The input of NAME.onnx is NAME.npz beside it. Without that file it is random, which suits vocoders
with random weights. A model that rounds durations is judged given the original's.
"""

import argparse
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tilepass import TilepassError
from tilepass.build.build import build
from tilepass.build.checking.cases import Reference
from tilepass.build.checking.examiner import Examiner
from tilepass.build.choosing.pacing import FASTER_ON_HOST
from tilepass.build.request import Settings
from tilepass.checks.feeds import read_feeds, shapes_of
from tilepass.importing.lengths import feeds_at, open_symbols
from tilepass.importing.time_dimension import any_length
from tilepass.model.dims import symbol_sizes
from tilepass.model.load import Model, load
from tilepass.model.runtime import Feeds
from tilepass.partition.piece import Piece
from tilepass.support.limits import MIN_PACKAGE_SNR_DB

RANDOM_FRAMES, SHORTER, LONGER = 40, 0.5, 1.8
LEAST_SHARE = 0.9
COLUMNS = ("Export", "On the NPU", "Steps", "Streams", "Shorter", "Longer", "Build, s")


def inputs_for(path: Path, model: Model) -> tuple[Feeds, list[Feeds]]:
    """The input to build from, then a shorter and a longer one. Their samples are in reverse."""
    file = path.with_suffix(".npz")
    given = read_feeds(file, model) if file.exists() else None
    timed = any_length(model, given)
    given = given or timed.feeds([RANDOM_FRAMES])[0]
    sizes = symbol_sizes(timed.graph.model.proto, shapes_of(given))
    backwards = {name: a[..., ::-1].copy() if a.ndim else a for name, a in given.items()}
    unseen = []
    for factor in (SHORTER, LONGER):  # Even, for a model that halves time and doubles it again.
        scaled = {s: 2 * round(sizes[s] * factor / 2) or 1 for s in open_symbols(timed.graph.model)}
        unseen.append(feeds_at(timed.graph, scaled, backwards, seed=0))
    return given, unseen


def emulated(model: Model, package: Path, chip: str, unseen: list[Feeds]) -> tuple[list[str], bool]:
    """A cell for each input, and whether all kept enough."""
    reference = Reference.of(Piece(model.name, model.proto), Settings(chips=[], by_spectrum=True))
    cells, passed = [], True
    with closing(Examiner(package, reference, chip, MIN_PACKAGE_SNR_DB)) as examiner:
        for feeds in unseen:
            found = examiner.examine(reference.case("a new input", feeds))
            on_host = sorted({call.step for call in found.windows if call.fallback})
            where = f" ({', '.join(on_host)} on the host)" if on_host else ""
            where = where if found.windows else " (all on the host)"
            cells.append(f"{found.check.snr_db:.1f} dB{where}")
            passed &= not found.fault
    return cells, passed


def check(path: Path, package: Path, budget: float, sizes: list[int]) -> bool:
    model = load(path)
    given, unseen = inputs_for(path, model)
    outcome = build(model, given, package, budget=budget, sizes=sizes)
    on_npu = [step for step in outcome.steps if step.on_npu]
    share = sum(step.work_share or 0 for step in on_npu)
    steps = "; ".join(
        f"{step.name}: " + ", ".join(f"{graph.size} {graph.precision}" for graph in step.graphs)
        for step in on_npu
    )
    snr, passed = emulated(model, package, outcome.chips[0], unseen)
    streams = "yes" if outcome.streams else "no"
    cells = (path.name, f"{share:.1%}", steps, streams, *snr, f"{outcome.seconds:.0f}")
    print("|", " | ".join(cells), "|", flush=True)
    given_back = (step for step in outcome.steps if any(FASTER_ON_HOST in why for why in step.why))
    return passed and share + sum(step.work_share or 0 for step in given_back) >= LEAST_SHARE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--budget", type=float, default=120)
    parser.add_argument("--size", type=int, action="append", dest="sizes", default=[])
    parser.add_argument("--drop-in", action="store_true", help="build that, and not a package")
    arguments, results = parser.parse_args(), []
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for path in arguments.models:
        try:
            with TemporaryDirectory() as folder:
                output = Path(folder, "drop-in.onnx" if arguments.drop_in else "package")
                results.append(check(path, output, arguments.budget, arguments.sizes))
        except TilepassError as error:
            print(f"{path.name}: {error}", flush=True)
            results.append(False)
    sys.exit(0 if all(results) else 1)
