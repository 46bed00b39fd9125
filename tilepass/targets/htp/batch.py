"""Simulated times of many small models, from one process: starting it costs more than a compile."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.runtime import Staged
from tilepass.model.staging import stage
from tilepass.model.weights import fingerprint
from tilepass.stages import Slot
from tilepass.support import children
from tilepass.targets.htp import session
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.htp.logs import read_profile


def simulate_many(models: Sequence[Model], seconds: float, chip: Chip) -> list[float | None]:
    """Milliseconds. None where a model was not compiled in time, or has an op with no price."""
    setting = (chip.timed_soc_model, session.options_for(chip, timed=True), compiler_version())
    slots = [Slot("time", dict[str, int], fingerprint(m), *setting) for m in models]
    profiles = [slot.read() for slot in slots]
    with children.workspace() as root:
        folders = {n: root / str(n) for n, profile in enumerate(profiles) if profile is None}
        for folder in folders.values():
            folder.mkdir()
        jobs = [(stage(models[n], folder / "model.onnx"), folder) for n, folder in folders.items()]
        if jobs:
            with suppress(children.ChildFailed):  # Those that were done by then still count.
                children.call_alone(_compile_each, jobs, chip, folder=root, seconds=seconds)
        for n, folder in folders.items():
            figures = read_profile(folder / session.PROFILE_FILE)
            if "unpriced_ops" in figures:
                slots[n].write(figures)
                profiles[n] = figures
    return [p["us"] / 1000 if p and not p["unpriced_ops"] else None for p in profiles]


def _compile_each(jobs: list[tuple[Staged, Path]], chip: Chip) -> None:
    for model, folder in jobs:
        with suppress(Exception):  # onnxruntime's own errors share no other base.
            session.compile_model(model, chip.timed_soc_model, folder, chip)
