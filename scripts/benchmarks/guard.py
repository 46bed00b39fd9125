"""What the range guard's taps cost the NPU: each graph of a package with them and without."""

import argparse
from pathlib import Path

from tilepass.chips import find_chip
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model, load
from tilepass.model.types import TensorType
from tilepass.runner.reading import read_package
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp.compiler import estimate_setup, simulate
from tilepass.targets.htp.stand_ins import priceable
from tilepass.targets.results import Results, Row, Table

MOST = 0.05


def without_taps(model: Model) -> Model:
    graph, ports = Graph(model), model.proto.graph.output
    outputs = {one.name: TensorType.of(one) for one in ports if "window_tap" not in one.name}
    nodes = nodes_between(graph, (), outputs)
    return model_of(graph, nodes, required_inputs(model.proto), outputs, "untapped")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path)
    parser.add_argument("--up-to", type=int, default=10**6, help="the largest size to time")


def run(package: Path, up_to: int) -> tuple[Results, dict[str, bool]]:
    manifest = read_package(package)
    chip, rows, targets = find_chip(next(iter(manifest.chips))), [], {}
    for step in manifest.npu_steps:
        for graph in (one for one in step.graphs if one.size <= up_to):
            model = load(package / graph.shipped)
            bare = without_taps(model)
            taps = len(model.proto.graph.output) - len(bare.proto.graph.output)
            ours, alone = (
                simulate(priceable(one), name, COMPILE_SECONDS, False, chip)
                for name, one in (("with taps", model), ("without", bare if taps else model))
            )
            workload, cost = f"{step.name}, {graph.size} frames", ours.ms / alone.ms - 1
            rows.append(Row(workload=workload, ours=ours, alternatives=[alone]))
            targets[f"{workload}: {taps} taps cost {cost:.1%}, of at most 5%"] = cost <= MOST
    return Results([Table("The guard's taps", rows)], estimate_setup(chip)), targets
