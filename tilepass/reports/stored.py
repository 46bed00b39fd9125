"""What tilepass stores and no verb prints: plans, manifests and records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from tilepass.build.destination import REPORT
from tilepass.build.drop_in.manifest import DropIn
from tilepass.kokoro.assets import Manifest
from tilepass.model.padding import Padding
from tilepass.passes.plan import Plan
from tilepass.reports.blocks import NOT_RECORDED, NOTHING_RAN, Block, Cell, Facts, Grid, Heading
from tilepass.reports.figures import counted, number, size
from tilepass.reports.packages import check_blocks
from tilepass.reports.preparing import padding_grid
from tilepass.reports.verdict import runtime_facts
from tilepass.runner import package as manifest
from tilepass.runner.decoding import decode
from tilepass.runner.package import HostStep, NpuStep, Package
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.targets.hub.record import JobRecord


@dataclass(frozen=True, kw_only=True)
class PackageManifest(Package, Document):
    """package.json as a document. The runner, which depends on next to nothing, decodes it."""

    FORMAT = manifest.FORMAT
    VERSION = manifest.VERSION

    @classmethod
    def convert(cls, fields: dict[str, Any], origin: str) -> Self:
        try:
            return cls(**vars(decode(fields, Package)))
        except ValueError as error:
            raise BadInput(f"{origin} is damaged: {error}. Build the package again.") from error


def package_blocks(package: PackageManifest) -> Iterator[Block]:
    chips = ", ".join(target.title for target in package.chips.values()) or "CPU alone"
    yield Heading(f"{package.model}, as a package for the {chips}")
    facts = {
        "Inputs": ", ".join(package.inputs),
        "Outputs": ", ".join(package.outputs),
        "On disk": size(sum(file.bytes for file in package.files.values())),
        **runtime_facts(package.versions),
        "Verdict": f"in the package's {REPORT}",
    }
    yield Facts(facts)
    rows = [row for step in package.steps for row in _step_rows(step)]
    yield Grid(["Step", "On", "Frames", "Estimated time"], rows)
    yield Heading("Against the original")
    yield from check_blocks(package.checks, package.not_checked)


def drop_in_blocks(drop_in: DropIn) -> Iterator[Block]:
    yield Heading(f"{drop_in.model}, as a drop-in for the {drop_in.target.title}")
    facts = {
        "Inputs": ", ".join(drop_in.inputs),
        "Outputs": ", ".join(drop_in.outputs),
        **runtime_facts(drop_in.versions),
        "Provider options": ", ".join(f"{k}={v}" for k, v in drop_in.target.options.items()),
    }
    yield Facts(facts)
    rows: list[list[Cell]] = [
        [
            one.step,
            f"{one.size} in {one.precision}",
            str(one.windows),
            number(one.estimated_ms, " ms"),
        ]
        for one in drop_in.graphs
    ]
    yield Grid(["Step", "Frames", "Windows", "Estimated time"], rows)
    yield Heading("Against the original")
    yield from check_blocks(drop_in.checks, drop_in.not_checked)


def _step_rows(step: HostStep | NpuStep) -> Iterator[list[Cell]]:
    if isinstance(step, HostStep):
        yield [step.name, "host", NOTHING_RAN, NOTHING_RAN]
        return
    for graph in step.graphs:
        times = [f"{number(ms, ' ms')} on {chip}" for chip, ms in graph.estimated_ms.items()]
        frames = f"{graph.size} in int16" if graph.integer_model else str(graph.size)
        yield [step.name, "NPU" if graph.compiled else "CPU", frames, times or NOT_RECORDED]


def plan_blocks(plan: Plan) -> Iterator[Block]:
    yield Heading(f"A plan for {plan.model}")
    facts = {
        "Fingerprint": plan.fingerprint,
        "Repairs": "yes" if plan.repair else "no",
        "Convs": f"folded to {plan.fold_convs} rows" if plan.fold_convs else "not folded",
    }
    if plan.shapes:
        facts["Shapes"] = ", ".join(f"{name} {shape}" for name, shape in plan.shapes.items())
    if plan.integers:
        kinds = Counter(map(str, plan.integers.weights.values()))
        weights = (f"{kind} weights in {counted(count, 'Conv')}" for kind, count in kinds.items())
        facts["Integers"] = "; ".join([counted(len(plan.integers.ranges), "range"), *weights])
    yield Facts(facts)
    if plan.groups:
        yield Grid(["Choice", "Regions"], [[str(g.choice), g.regions] for g in plan.groups])


def padding_blocks(padding: Padding) -> Iterator[Block]:
    yield Heading(f"A bucket for up to {padding.size} {padding.symbol}")
    yield padding_grid(padding)


def jobs_blocks(record: JobRecord) -> Iterator[Block]:
    yield Heading("What was submitted to AI Hub for one model")
    yield Grid(["Step", "Id"], [[step, job] for step, job in record.ids.items()])
    yield Facts(
        {"QAIRT": record.qairt_version or NOT_RECORDED, "Context": size(record.context_bytes)}
    )


def manifest_blocks(files: Manifest) -> Iterator[Block]:
    yield Heading(f"The files of {files.repository}")
    yield Facts({"Revision": files.revision, "Licence": files.licence})
    yield Grid(["File", "SHA-256"], [[name, digest] for name, digest in files.sha256.items()])
