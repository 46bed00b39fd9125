"""Where a corpus's generator runs. Each place gives times, or its own outputs, or both."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tilepass.chips import DEFAULT_CHIP
from tilepass.kokoro import defaults
from tilepass.kokoro.evaluation import Timing
from tilepass.kokoro.projection import remaining_time
from tilepass.kokoro.synthesis import Part, Synthesiser
from tilepass.model.load import load
from tilepass.model.runtime import Feeds
from tilepass.pipeline.estimate import simulate_all
from tilepass.pipeline.workloads import candidates
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.htp.emulator import run_emulated
from tilepass.targets.hub.device import check_target, run_on_device
from tilepass.targets.hub.request import Request
from tilepass.targets.measurement import Measurement, Runs, Source

_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Outcome:
    """``outputs`` are the rewritten bucket's, if it ran somewhere other than the CPU."""

    untiled: Timing
    rewritten: Timing
    outputs: Feeds | None = None


def timed(action: Callable[[], object], repeats: int) -> Timing:
    """One run to warm up, then ``repeats``; and while those are too scattered, some more."""
    times = []
    for _ in range(1 + repeats * _MOST_ROUNDS):
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
        runs = Runs.of(times)
        if len(runs.warm) >= repeats and not runs.doubt:
            break
    return Timing(runs.ms, runs.spread, reason=runs.doubt)


def _timing(one: Measurement) -> Timing:
    reason = f"{one.name}: {one.reason}" if one.ms is None else None
    return Timing(one.ms, one.runs.spread if one.runs else None, reason=reason)


class Place:
    source: Source | None = None

    def __init__(self, synthesiser: Synthesiser) -> None:
        self.synthesiser = synthesiser
        self.setup: dict[str, str] = {}
        self.notes: list[str] = []

    def prepare(self, phrases: Sequence[str]) -> None:
        """Whatever is best done for the whole corpus at once."""

    def run(self, part: Part) -> Outcome:
        raise NotImplementedError

    def _models(self, part: Part) -> tuple[Path, Path]:
        return self.synthesiser.untiled(part), self.synthesiser.rewritten(part)


class OnCpu(Place):
    source = "cpu"

    def __init__(self, synthesiser: Synthesiser, repeats: int) -> None:
        super().__init__(synthesiser)
        self._repeats = repeats

    def run(self, part: Part) -> Outcome:
        feeds = self.synthesiser.padded(part)

        def time_of(model: Path) -> Timing:
            return timed(lambda: self.synthesiser.run(model, feeds), self._repeats)

        untiled, rewritten = map(time_of, self._models(part))
        return Outcome(untiled, rewritten)


class InSimulator(Place):
    source = "estimate"

    def __init__(self, synthesiser: Synthesiser, timeout: float) -> None:
        super().__init__(synthesiser)
        self.setup, self._timeout = compiler_setup(), timeout
        self._by_bucket: dict[int, Outcome] = {}

    def run(self, part: Part) -> Outcome:
        if part.bucket not in self._by_bucket:
            found = candidates(self._models(part))
            self.notes += filter(None, (stand_ins.note(one.model) for one in found))
            found = [replace(one, model=stand_ins.priceable(one.model)) for one in found]
            pair = simulate_all(found, self._timeout, both_chips=False)
            self._by_bucket[part.bucket] = Outcome(_timing(pair[0]), _timing(pair[1]))
            counts = ", ".join(f"{one.name} {one.unpriced_ops}" for one in pair if one.ms)
            self.notes += [f"Unpriced ops: {counts}."] * bool(counts)
        return self._by_bucket[part.bucket]


class InEmulator(Place):
    def __init__(self, synthesiser: Synthesiser) -> None:
        super().__init__(synthesiser)
        self.setup = compiler_setup()

    def run(self, part: Part) -> Outcome:
        model = load(self.synthesiser.rewritten(part))
        return Outcome(Timing(), Timing(), run_emulated(model, self.synthesiser.padded(part)))


class OnDevice(Place):
    """A bucket's phrases are the samples of one job, so they share its time, as on any NPU."""

    source = "device"

    def __init__(
        self,
        synthesiser: Synthesiser,
        device: str,
        timeout: float,
        fresh: bool,
        qairt_version: str | None = None,
    ) -> None:
        super().__init__(synthesiser)
        check_target(device, DEFAULT_CHIP, qairt_version)
        self._qairt_version = qairt_version
        self._device, self._timeout, self._fresh = device, timeout, fresh
        self._outcomes: dict[str, Outcome] = {}
        self.notes = [
            f"Published mean RTF on devices: {defaults.PUBLISHED_MEAN_RTF} from "
            f"{defaults.PUBLISHER}; "
            f"{defaults.PUBLISHED_V75_RTF} from another app, on the faster V75. Their corpora "
            "differ from this one, and the chips differ, so these are not like for like."
        ]

    def prepare(self, phrases: Sequence[str]) -> None:
        by_bucket: dict[int, dict[str, Part]] = {}
        for part in (part for phrase in phrases for part in self.synthesiser.parts(phrase)):
            by_bucket.setdefault(part.bucket, {})[part.phonemes] = part
        requests = []
        for parts in by_bucket.values():
            untiled, rewritten = self._models(next(iter(parts.values())))
            samples = [self.synthesiser.padded(part) for part in parts.values()]
            requests += [
                Request(untiled.name, load(untiled)),
                Request(rewritten.name, load(rewritten), samples),
            ]
        runs, self.setup = run_on_device(
            requests, self._device, self._timeout, self._fresh, qairt_version=self._qairt_version
        )
        for parts, before, after in zip(by_bucket.values(), runs[::2], runs[1::2], strict=True):
            pair = before.measurement, after.measurement
            for one in pair:
                # An untiled bucket that does not compile is a result; the corpus can still run.
                if one.status == "timeout" or (one.status == "failed" and one is pair[1]):
                    raise OutsideFailure(f"{one.name}: {one.reason}.")
                if one.off_npu_layers:
                    self.notes.append(
                        f"⚠ {one.name}: {len(one.off_npu_layers)} layers LEFT THE NPU."
                    )
            for phonemes, outputs in zip(parts, after.outputs, strict=True):
                self._outcomes[phonemes] = Outcome(_timing(pair[0]), _timing(pair[1]), outputs)

    def run(self, part: Part) -> Outcome:
        return self._outcomes[part.phonemes]


class Projected(Place):
    source = "projection"

    def __init__(self, synthesiser: Synthesiser, speed_up: float, share: float) -> None:
        super().__init__(synthesiser)
        self._left = remaining_time(speed_up, share)
        if not defaults.PUBLISHED_MS_PER_FRAME.keys() >= set(synthesiser.buckets):
            raise BadInput("Published times exist only for the default --buckets.")
        self.notes = [
            f"Untiled times are the bucket times published by {defaults.PUBLISHER}. The others "
            f"assume a speed-up of {speed_up:g}× on {share:.0%} of that time."
        ]

    def run(self, part: Part) -> Outcome:
        published = Timing(defaults.PUBLISHED_MS_PER_FRAME[part.bucket] * part.bucket)
        return Outcome(published, replace(published, ms=(published.ms or 0) * self._left))
