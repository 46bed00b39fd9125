"""Runs one benchmark, saves and shows its results, and exits 1 if it misses a target."""

import argparse
import logging
import sys
from importlib import import_module
from pathlib import Path

NAMES = {
    "buckets": "Kokoro's tuned fp16 buckets beside their alternatives",
    "build": "a build's CPU time and memory, against an earlier revision",
    "guard": "a package's graphs with their guards' taps, and without",
    "integers": "int16 decoders beside their alternatives",
    "package": "a package's time and memory at ten times the length",
    "pipelines": "models of several files, from their scripts, beside the stock pipelines",
    "rewrite": "the time and memory of rewrite on Kokoro",
    "size": "rewrite on 250,000 nodes, and on more than 2 GB",
    "speech": "voices, as packages or drop-ins, beside their stock models",
    "tiles": "rewrite --tile 16 beside its input, on AdaIN and on whole generators",
}


def main() -> None:
    listing = "\n".join(f"  {name:<11}{about}" for name, about in NAMES.items())
    chooser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    chooser.add_argument("name", choices=NAMES, metavar="NAME", help="NAME --help has its flags")
    name = chooser.parse_args(sys.argv[1:2]).name
    # Only this one is imported: a process that it times inherits this one's peak memory.
    benchmark = import_module(f"benchmarks.{name}")
    parser = argparse.ArgumentParser(f"bench.py {name}", description=benchmark.__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("out", f"{name}.json"))
    if hasattr(benchmark, "add_arguments"):
        benchmark.add_arguments(parser)
    settings = vars(parser.parse_args(sys.argv[2:]))
    output = settings.pop("output")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tilepass.targets").setLevel(logging.INFO)
    results, targets = benchmark.run(**settings)

    from tilepass.reports.render import show

    results.save(output)
    show(results)
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)
    sys.exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    main()
