"""Makes the stored integer plans of Kokoro's buckets. `bench.py integers` then emulates them.

The kinds of weights are chosen once, on the smallest bucket, and for the waveform: tune would
judge the spectrum. Each bucket is then calibrated on its own. It takes about ten minutes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from kokoro_samples import CALIBRATION, generator_feeds, waveform_listener

from tilepass.checks.samples import Samples
from tilepass.chips import DEFAULT_CHIP
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.export import Parts
from tilepass.model.graph import Graph
from tilepass.model.runtime import Feeds
from tilepass.passes.binding import bind, made_for
from tilepass.passes.lower import lower
from tilepass.passes.ops.table import rule_of
from tilepass.passes.plan import Integers, Plan
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.tuning.integers.calibration import arranged_for, calibrate
from tilepass.tuning.integers.ladder import Ladder, noise_of
from tilepass.tuning.integers.noise import one_plane_snr
from tilepass.tuning.integers.prices import price
from tilepass.tuning.integers.scoring import Scorer


def choose_schedule(parts: Parts, feeds: Feeds, weights_snr: float) -> Plan:
    bucket = Graph(parts.bucket(BUCKETS[0]))
    plan = Plan(fold_convs=DEFAULT_ROWS, integers=Integers())
    graph = lower(bucket, plan, before="fold").graph
    layers = [node for node in graph.nodes if rule_of(node.op).is_convolution]
    samples = Samples.fitted(feeds, bucket.model, halve=False)
    scorer = Scorer(bucket.model, samples, waveform_listener(parts))
    prices = price(graph, layers, DEFAULT_ROWS, COMPILE_SECONDS, DEFAULT_CHIP)
    ladder = Ladder(prices, one_plane_snr(arranged_for(bucket, plan), layers, scorer))
    step = ladder.furthest(noise_of(weights_snr))
    saved = [sum(ladder.savings[name] for name in ladder.order[:end]) for end in (step, None)]
    print(f"{ladder.name(step)} save {saved[0]:.2f} ms of a possible {saved[1]:.2f}", flush=True)
    return made_for(replace(plan, integers=Integers(ladder.weights(step))), bucket)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("-o", "--output", type=Path, default=Path("models", "plans"))
    options.add_argument("--weights-snr", type=float, default=45, help="what 8-bit weights leave")
    arguments, parts = options.parse_args(), Parts()
    feeds = list(generator_feeds(CALIBRATION))
    schedule = choose_schedule(parts, feeds[-1], arguments.weights_snr)
    for frames in BUCKETS:
        path = arguments.output / f"generator.c{frames}.int16.plan.json"
        bucket = Graph(parts.bucket(frames))
        samples = Samples.fitted(feeds, bucket.model, halve=False)
        calibrate(bucket, bind(schedule, bucket), samples).save(path)
        print("Wrote", path, flush=True)


if __name__ == "__main__":
    main()
