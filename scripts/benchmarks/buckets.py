"""Estimates each tuned bucket beside its alternatives. A first run takes about three hours."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator

import tilepass
from benchmarks import alternatives
from benchmarks.measuring import Outcome, ratio
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.chips import DEFAULT_CHIP
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.export import Parts
from tilepass.model.load import Model
from tilepass.planning.cost import TRUSTED_UNPRICED_OPS
from tilepass.targets.grading import fastest_first
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.results import Results, Row, Table
from tilepass.verbs.estimate import simulate_all
from tilepass.verbs.workloads import Entrant

ALTERNATIVES: dict[str, Callable[[Model, int], Model]] = {
    "pinned": alternatives.pinned,
    "onnxslim": alternatives.slimmed,
    "hand edit": alternatives.hand_edit,
    "hand edit, gamma apart": alternatives.hand_edit_apart,
}
BESIDE = {"convolutions only": alternatives.convolutions_only}


def measure(parts: Parts, frames: int, timeout: float, beside_timeout: float) -> Row:
    tuned = parts.tuned(frames)
    generator = parts.piece("generator")
    candidate = Entrant.of("tuned", tuned)
    rivals, beside = (
        [Entrant.of(name, make(generator, frames)) for name, make in makers.items()]
        for makers in (ALTERNATIVES, BESIDE)
    )
    ours, *others = simulate_all([candidate, *rivals], timeout, True, DEFAULT_CHIP)
    close = tilepass.verify(parts.bucket(frames), tuned, min_snr=MIN_SNR_DB).passed
    return Row(
        workload=f"c{frames}, float32",
        ours=ours,
        alternatives=others,
        beside=simulate_all(beside, beside_timeout, True, DEFAULT_CHIP),
        flops=candidate.flops,
        frames=frames,
        check="passed" if close else "failed",
    )


def targets(row: Row) -> Iterator[tuple[str, bool]]:
    ours, rival, name = row.ours, fastest_first(row.alternatives)[0], f"c{row.frames}"
    per_frame, gain = ratio(ours.ms, row.frames), ratio(rival.ms, ours.ms)
    traffic = ratio(ours.ddr_bytes, rival.ddr_bytes)
    yield f"{name} at most 1.4 ms per frame: {per_frame:.2f}", per_frame <= 1.4
    yield f"{name} 1.3× faster than the best alternative, {rival.name}: {gain:.2f}×", gain >= 1.3
    yield f"{name} with less traffic: {traffic:.2f}×", traffic < 1
    trusted = ours.unpriced_ops is not None and ours.unpriced_ops <= TRUSTED_UNPRICED_OPS
    yield f"{name} at most {TRUSTED_UNPRICED_OPS} unpriced ops: {ours.unpriced_ops}", trusted
    if row.frames == BUCKETS[0]:
        gain = ratio(row.alternatives[0].ms, ours.ms)
        yield f"{name} 4.4× faster than pinned: {gain:.2f}×", gain >= 4.4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each compile")
    parser.add_argument("--beside-timeout", type=float, default=240, help="for those not graded")
    parser.add_argument("--buckets", type=int, nargs="+", default=BUCKETS)


def run(timeout: float, beside_timeout: float, buckets: list[int]) -> Outcome:
    parts = Parts()
    rows = [measure(parts, frames, timeout, beside_timeout) for frames in buckets]
    results = Results([Table("Kokoro's generator, tuned", rows)], compiler_setup(DEFAULT_CHIP))
    return results, dict(pair for row in rows for pair in targets(row))
