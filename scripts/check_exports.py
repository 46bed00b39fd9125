"""Takes exported vocoders to buckets with no flag, and checks each at every length and emulated.

Usage: python scripts/check_exports.py MODEL... Exits 1 if one keeps less than 90 dB on the CPU
or 40 dB in the emulator. scripts/zoo.py writes models to try.
"""

import sys
from pathlib import Path

import tilepass
from tilepass.checks.compare import snr_db
from tilepass.checks.execute import CannotRun, run_on_cpu, try_on_cpu
from tilepass.partition.bucketing import BucketMaker
from tilepass.targets.htp.emulator import run_emulated_each

SIZE, ON_CPU_DB, EMULATED_DB = 48, 90, 40


def check(path: Path) -> tuple[str, bool]:
    model, how = tilepass.load(path), "bucket"
    try:
        maker = BucketMaker(model)
    except tilepass.BadInput:
        model, how = tilepass.cut(path).pieces["npu"], "cut, bucket"
        maker = BucketMaker(model)
    bucket = maker.make(SIZE).model
    padding, lengths = tilepass.Padding.of(bucket), range(1, SIZE + 1)
    runs = zip(lengths, try_on_cpu(model, [maker.feeds(n) for n in lengths]), strict=True)
    expected = {n: outputs for n, outputs in runs if not isinstance(outputs, CannotRun)}

    def worst(run, lengths: list[int]) -> float:
        results = run(bucket, [padding.feeds(maker.feeds(n), n) for n in lengths])
        return min(
            snr_db(expected[n][name], value)
            for n, outputs in zip(lengths, results, strict=True)
            for name, value in padding.trim(outputs, n).items()
        )

    on_cpu, emulated = worst(run_on_cpu, [*expected]), worst(run_emulated_each, [13, SIZE])
    row = f"{how} | {min(expected)} to {SIZE} | {on_cpu:.0f} dB | {emulated:.1f} dB"
    return row, on_cpu >= ON_CPU_DB and emulated >= EMULATED_DB


def main() -> int:
    print("| Export | Verbs | Lengths | Worst on the CPU | Emulated |\n|---|---|---|--:|--:|")
    passed = True
    for path in map(Path, sys.argv[1:]):
        try:
            row, is_right = check(path)
        except tilepass.TilepassError as error:
            row, is_right = f"{error} | | |", False
        print(f"| {path.stem} | {row} |", flush=True)
        passed &= is_right
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
