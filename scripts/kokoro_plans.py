"""Makes the stored integer plan of Kokoro's generator. `bench.py generator` emulates it.

The plan serves every size. So each utterance is run in the smallest bucket that holds it, the
shortest ones in the largest too, and each value gets the widest range of them all.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from kokoro_samples import CALIBRATION, fine_generator, generator_feeds

from tilepass.checks.samples import Samples
from tilepass.kokoro import plans
from tilepass.kokoro.export import Parts
from tilepass.kokoro.pieces import make_bucket
from tilepass.model.graph import Graph
from tilepass.passes.plan import Integers, Plan
from tilepass.passes.quantise.parameters import hull
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.planning.integers.calibration import FEW, calibrate

SIZES = (112, 64, 160, plans.LARGEST_IN_INTEGERS)  # The first gives the centres.


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("-o", "--output", type=Path, default=plans.plan_file(SIZES[0], "int16"))
    output = options.parse_args().output
    generator = fine_generator(Parts())
    feeds = sorted(generator_feeds(CALIBRATION), key=lambda one: one["features"].size)
    frames = [one["features"].shape[-1] // 2 for one in feeds]
    homes = [min((size for size in SIZES if size >= n), default=SIZES[-1]) for n in frames]
    integers, ranges = Integers(tight=True), {}
    for size in SIZES:
        own = [one for one, home in zip(feeds, homes, strict=True) if home == size]
        own += feeds[: max(FEW - len(own), 2 * (size == SIZES[-1]))]
        print(f"Calibrating {size} frames on {len(own)} utterances", flush=True)
        bucket = make_bucket(generator, size)
        schedule = Plan(fold_convs=DEFAULT_ROWS, integers=integers)
        plan = calibrate(Graph(bucket), schedule, Samples.fitted(own, bucket, halve=False))
        plan = plans.for_any_size(plan, bucket)
        integers = plan.integers
        ranges = {name: hull([r, ranges.get(name, r)]) for name, r in integers.ranges.items()}
    replace(plan, integers=replace(integers, ranges=ranges)).save(output)
    print("Wrote", output)


if __name__ == "__main__":
    main()
