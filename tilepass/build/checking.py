"""Runs a draft of the package as an app would, and compares it with the original."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from tilepass.build.cases import WHOLE, Case
from tilepass.build.running import PatientRunner
from tilepass.checks.compare import compare
from tilepass.checks.execute import repeatable
from tilepass.model.load import load
from tilepass.model.staging import stage as lay_out
from tilepass.runner.package import Check, HostStep, Package
from tilepass.runner.runner import Run
from tilepass.stages import feeds_key, stage
from tilepass.support import children
from tilepass.support.errors import CheckFailed
from tilepass.targets.htp.compiler import compiler_version


class _Seeded(PatientRunner):
    """Its random ops draw the numbers that the reference drew, in every run."""

    def open_host(self, path: Path, optimize: bool) -> Run:
        model, opened = load(path), super().open_host
        seeded = repeatable(model)
        if seeded is model:
            return opened(path, optimize)

        def afresh() -> Run:
            with children.workspace() as folder:
                return opened(lay_out(seeded, folder / path.name).path, optimize)

        return lambda feeds: afresh()(feeds)


def run_checks(
    folder: Path, cases: Sequence[Case], on: Literal["cpu", "emulator"], chip: str | None = None
) -> Iterator[Check]:
    place = f"in the emulator, for {chip}" if chip else "on the CPU"
    with closing(_Seeded(folder, on, chip)) as runner:
        setting = ("check", on, chip, _contents(runner.package, chip))
        for case in cases:
            key = (*setting, case.scope, case.reference.key, feeds_key(case.feeds))
            work = partial(_check, runner, case, on, chip)
            check = stage(f"Checking {case.input} {place}", key, Check, work)
            yield replace(check, input=case.input)


def _contents(package: Package, chip: str | None) -> list[object]:
    """All that a result depends on. Another chip or a recipe's data changes none of it."""
    folders = ("host", "npu", chip)
    files = {name: f.sha256 for name, f in package.files.items() if name.split("/")[0] in folders}
    steps = [s.optimize if isinstance(s, HostStep) else repr(s.overlap) for s in package.steps]
    return [files, steps, repr(package.stream), compiler_version()]


def _check(runner: _Seeded, case: Case, on: Literal["cpu", "emulator"], chip: str | None) -> Check:
    (expected,) = case.reference.run([case.feeds])
    if case.scope == WHOLE:
        result = runner.run(case.feeds)
    else:
        step = next(step for step in runner.package.steps if step.name == case.scope)
        result = runner.run_step(step, case.feeds)
    differences = [compare(value, result.outputs[name]) for name, value in expected.items()]
    if case.scope == WHOLE and not any(one.informative for one in differences):
        raise CheckFailed(
            f"On {case.input}, every output of the original is NaN, empty or one value "
            "throughout, so a check could not fail. Give real inputs with --inputs."
        )
    calls = [call for call in result.calls if call.on_npu]
    steps = dict.fromkeys(call.step for call in calls)
    return Check(
        on=on,
        chip=chip,
        scope=case.scope,
        input=case.input,
        frames={step: sum(c.frames or 0 for c in calls if c.step == step) for step in steps},
        windows=len(calls),
        snr_db=round(min(one.snr_db for one in differences), 2),
    )
