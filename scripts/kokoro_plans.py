"""Makes the stored integer plans of Kokoro's buckets. bench_integers.py then emulates them.

The kinds of weights are chosen once, on the smallest bucket, and for the waveform: tune would
judge the spectrum. Each bucket is then calibrated on its own. It takes about ten minutes.
"""

import argparse
from pathlib import Path

from kokoro_samples import CALIBRATION, generator_feeds, waveform_listener

from tilepass.chips import DEFAULT_CHIP
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.store import Store
from tilepass.model.load import load
from tilepass.model.runtime import Feeds
from tilepass.passes.plan import Plan
from tilepass.passes.quantise.prepare import prepare
from tilepass.passes.quantise.quantise import Integers, arrange
from tilepass.passes.through.fold import is_window
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.tuning.integers.carry import carry_over
from tilepass.tuning.integers.ladder import Ladder, noise_of
from tilepass.tuning.integers.noise import one_plane_snr
from tilepass.tuning.integers.prices import price
from tilepass.tuning.integers.samples import read_samples
from tilepass.tuning.integers.scoring import Scorer


def choose_weights(store: Store, feeds: Feeds, weights_snr: float) -> Integers:
    bucket = load(store.bucket(BUCKETS[0]))
    graph = prepare(bucket)
    layers = [node for node in graph.nodes if is_window(node)]
    scorer = Scorer(bucket, read_samples(feeds, bucket, halve=False), waveform_listener(store))
    prices = price(graph, layers, DEFAULT_ROWS, COMPILE_SECONDS, DEFAULT_CHIP)
    ladder = Ladder(prices, one_plane_snr(arrange(graph, DEFAULT_ROWS, (), {}), layers, scorer))
    step = ladder.furthest(noise_of(weights_snr))
    saved = [sum(ladder.savings[name] for name in ladder.order[:end]) for end in (step, None)]
    print(f"{ladder.name(step)} save {saved[0]:.2f} ms of a possible {saved[1]:.2f}", flush=True)
    return Integers(ladder.weights(step))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("-o", "--output", type=Path, default=Path("models", "plans"))
    options.add_argument("--weights-snr", type=float, default=45, help="what 8-bit weights leave")
    arguments, store = options.parse_args(), Store()
    feeds = list(generator_feeds(CALIBRATION))
    integers = choose_weights(store, feeds[-1], arguments.weights_snr)
    pattern = Plan("", "", [], fold_convs=DEFAULT_ROWS, integers=integers)
    for frames in BUCKETS:
        path = arguments.output / f"generator.c{frames}.int16.plan.json"
        carry_over(pattern, store.bucket(frames), feeds).save(path)
        print("Wrote", path, flush=True)


if __name__ == "__main__":
    main()
