"""Simulated times of many small models, from one process: starting it costs more than a compile."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.runtime import Staged
from tilepass.model.staging import stage
from tilepass.model.weights import fingerprint
from tilepass.support import children
from tilepass.support.cache import Entry
from tilepass.targets.htp import session
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.htp.logs import read_profile


def simulate_many(models: Sequence[Model], seconds: float, chip: Chip) -> list[float | None]:
    """Milliseconds. None where a model was not compiled in time, or has an op with no price."""
    setting = (chip.timed_soc_model, session.options_for(chip, timed=True), compiler_version())
    entries = [Entry("times", fingerprint(model), *setting) for model in models]
    with children.workspace() as root:
        folders = {n: root / str(n) for n, entry in enumerate(entries) if entry.read() is None}
        for folder in folders.values():
            folder.mkdir()
        jobs = [(stage(models[n], folder / "model.onnx"), folder) for n, folder in folders.items()]
        if jobs:
            with suppress(children.ChildFailed):  # Those that were done by then still count.
                children.call(_compile_each, jobs, chip, folder=root, seconds=seconds)
        for n, folder in folders.items():
            figures = read_profile(folder / session.PROFILE_FILE)
            if "unpriced_ops" in figures:
                ms = None if figures["unpriced_ops"] else figures["us"] / 1000
                entries[n].write(msgspec.json.encode(ms))
    return [msgspec.json.decode(entry.read() or b"null") for entry in entries]


def _compile_each(jobs: list[tuple[Staged, Path]], chip: Chip) -> None:
    for model, folder in jobs:
        with suppress(Exception):  # onnxruntime's own errors share no other base.
            session.compile_model(model, chip.timed_soc_model, folder, chip)
