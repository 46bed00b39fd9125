"""``tilepass build -o FOLDER -- COMMAND``."""

import logging
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from shlex import join
from statistics import fmean
from typing import Any

import numpy as np

from tilepass.build import destination
from tilepass.build.build import build
from tilepass.build.checking.cases import WHOLE
from tilepass.build.products import publish_folder
from tilepass.build.reporting.failure import NOTHING_WRITTEN
from tilepass.build.request import check_request
from tilepass.build.running import open_runner
from tilepass.build.script.outcome import ModelOutcome, ScriptBuild
from tilepass.build.script.recording import Recording, Seen
from tilepass.build.script.replay import Replay
from tilepass.build.script.watching import ScriptFailed, watch
from tilepass.build.sizing import ROOM
from tilepass.checks.execute import repeatable
from tilepass.checks.points import CHOICE_SNR_DB, Point, choices, find_points, held_values
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.model.runtime import Feeds
from tilepass.model.walk import all_tensors
from tilepass.partition.cutting.cost import reading_ms
from tilepass.runner.sessions import on_cpu
from tilepass.support import children
from tilepass.support.errors import BadInput, CheckFailed, TilepassError
from tilepass.support.files import StrPath
from tilepass.support.limits import SCRIPT_SECONDS, check_seconds
from tilepass.support.progress import begin

log = logging.getLogger(__name__)
_LEAST_SHARE = 0.02  # Of the pipeline's time.
_LEAST_GAIN = 1.0  # Of one model. The verdict asks more, of the pipeline as a whole.
_ADDED_UP_DB = 5.0  # What the whole may lose beyond what one call may.


def build_script(
    command: Sequence[str], output: StrPath, *, timeout: float = SCRIPT_SECONDS, **flags: Any
) -> ScriptBuild:
    """Run ``command``, and write the models that it opens to the folder ``output``.

    Each that pays is a drop-in, and ``flags`` are those of its ``build``. The command runs at
    least three times, each for up to ``timeout`` seconds.
    """
    check_seconds("--timeout", timeout)
    if flags.get("sizes") or flags.get("like"):
        raise BadInput("--sizes and --like are for one model. With a command, leave them out.")
    if Path(output).suffix.lower() == ".onnx":
        raise BadInput("A command's models go into a folder. Give -o a folder's name.")
    destination.check_replaceable(target := Path(output))
    with children.workspace() as work, destination.drafting(target) as folder:
        settings = check_request(work / "model.onnx", **flags)
        log.warning("%s will run three times or more, and do all that it does.", join(command))
        recording = _recorded(command, work, timeout)
        destination.check_replaceable(target, map(Path, recording.opened))
        models = _models(recording, work, settings.min_snr)
        if settings.by_spectrum and settings.emulate:  # No --min-snr was given.
            last = max((n for n, one in enumerate(models) if one.choices), default=-1)
            for one in models[: last + 1]:
                one.leads_to_choice, one.min_snr = True, CHOICE_SNR_DB
        total = sum(one.total_ms for one in models)
        for one in models:
            if not one.outcome.why and one.total_ms < _LEAST_SHARE * total:
                one.leave(f"It takes only {one.total_ms / total:.1%} of the models' time.")
            elif not one.outcome.why:
                one.build(flags)
        replay = _settled(command, recording, models, timeout, flags) if settings.emulate else None
        if not any(one.outcome.build for one in models):
            reasons = " ".join(f"{one.outcome.name}: {one.outcome.why}" for one in models)
            raise CheckFailed(f"No model gains from the NPU, so nothing was written. {reasons}")
        for one in models:
            one.write_into(folder)
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        outcome = ScriptBuild(
            output=str(output),
            models=[one.judged_by(replay) for one in models],
            repeats=recording.repeats,
            not_checked=list(_not_checked(models, replay, recording.repeats)),
            files=sorted(path.as_posix() for path in files),
        )
        publish_folder(folder, outcome)
    return outcome


@dataclass
class _Model:
    """A model of the script, on its way. Its drop-in is made at ``draft``."""

    path: str
    seen: Seen
    draft: Path
    min_snr: float
    outcome: ModelOutcome
    varies: bool = False
    choices: Sequence[Point] = ()
    leads_to_choice: bool = False
    has_given_way: bool = False

    @property
    def total_ms(self) -> float:
        return self.outcome.calls * (self.outcome.stock_ms or 0)

    @property
    def is_swapped(self) -> bool:
        return self.outcome.build is not None and not self.varies

    def leave(self, why: str) -> None:
        self.outcome = replace(self.outcome, build=None, why=why)

    def look(self) -> None:
        """Times it. One that draws noise or rounds durations ``varies`` with its last bits."""
        session, times = on_cpu(Path(self.path), threads=1), []
        for feeds in (self.seen.even[0], *self.seen.even.values()):
            start = time.perf_counter()
            session(feeds)
            times.append(1000 * (time.perf_counter() - start))
        graph = Graph(model := load(self.path))
        self.outcome = replace(
            self.outcome, stock_ms=fmean(times[1:]), reading_ms=reading_ms(graph)
        )
        points = find_points(graph)
        self.choices = choices(points)
        self.varies = repeatable(model) is not model or bool(held_values(points))

    def build(self, flags: dict[str, Any]) -> None:
        begin(f"Building {self.outcome.name}")
        inputs = [one for one in self.seen.samples.values() if _is_usable(one)]
        own: dict[str, Any] = flags | {"room": ROOM, "leads_to_choice": self.leads_to_choice}
        try:
            made = build(self.path, inputs or [*self.seen.samples.values()], self.draft, **own)
        except TilepassError as error:
            if isinstance(error.__cause__, OSError):  # A full disk is no fault of this model.
                raise
            return self.leave(str(error).partition(NOTHING_WRITTEN)[0].strip())
        self.outcome = replace(self.outcome, build=replace(made, output=self.outcome.name))
        stock, ours = self.outcome.stock_ms or 0, self.outcome.ms
        # A server reads weights far faster than the phone for which transfers are priced.
        spared = self.outcome.reading_ms * self.outcome.npu_share
        if ours is None:
            self.leave("The simulator gives no time for it.")
        elif max(stock, spared) < _LEAST_GAIN * ours:
            times = f"{ours:.3g} ms (projection), against {stock:.3g} (cpu)"
            self.leave(f"It does not pay: a call would take {times}.")
        return None

    def give_way(self, why: str, kept_db: float, flags: dict[str, Any]) -> None:
        """Once to a drop-in that must keep more than its ``kept_db``, and then to the original.

        That must also beat this one on the build's own inputs, or the same would be built again.
        """
        log.warning("Dropping the drop-in of %s. %s", self.outcome.name, why)
        assert self.outcome.build
        checks = (one for one in self.outcome.build.checks if one.chip and one.scope != WHOLE)
        before = min((one.snr_db for one in checks), default=0)
        needed = max(max(kept_db, self.min_snr) + _ADDED_UP_DB, ceil(before) + 1)
        self.leave(why)
        if not self.has_given_way:
            self.has_given_way, self.outcome = True, replace(self.outcome, why="")
            self.build(flags | {"aim_db": needed})
            if not self.outcome.build:
                self.leave(f"{why} No more accurate plan serves. {self.outcome.why}")

    def write_into(self, folder: Path) -> None:
        source, target = Path(self.path), folder / self.outcome.name
        if not (source.is_absolute() and source.is_file()):
            return
        copies = {target: self.draft if self.outcome.build else source}
        with suppress(BadInput):  # onnxruntime has a format of its own, which has no side files.
            for tensor in all_tensors(load(copies[target], compiled=True).proto):
                for name in (one.value for one in tensor.external_data if one.key == "location"):
                    copies[target.parent / name] = source.parent / name
        for copy, original in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)

    def judged_by(self, replay: Replay | None) -> ModelOutcome:
        if replay is None or self.path not in replay.kept:
            return self.outcome
        chosen = replay.chosen[self.path]
        return replace(
            self.outcome,
            snr_db=round(replay.kept[self.path], 2),
            needed_db=self.min_snr - _ADDED_UP_DB,
            calls_on_cpu=replay.on_cpu[self.path],
            choices=sum(one.count for one in chosen),
            ties_turned=round(sum(one.count * (one.drift or 0) for one in chosen)),
        )


def _recorded(command: Sequence[str], work: Path, timeout: float) -> Recording:
    recording = Recording(work)
    begin("Running the command, to record its models")
    watch(command, recording.first, timeout)
    if not recording.models:
        raise BadInput(
            f"{join(command)} {'ran' if recording.opened else 'opened'} no model that tilepass "
            "could see. It must call InferenceSession.run of onnxruntime, in a Python that reads "
            "PYTHONPATH: without -I, -E or -S. Otherwise build each model with --inputs."
        )
    begin("Running it again, to see whether it repeats itself")
    watch(command, recording.second, timeout)
    return recording


def _models(recording: Recording, work: Path, min_snr: float) -> list[_Model]:
    """In the order of their first calls, named from the folder that holds them all."""
    begin("Timing the models")
    paths, models = list(dict.fromkeys([*recording.models, *recording.opened])), []
    folders = [Path(path).parent for path in paths if Path(path).is_absolute()]
    root = os.path.commonpath(folders) if folders else ""
    for number, path in enumerate(paths):
        seen, is_file = recording.models.get(path, Seen()), Path(path).is_absolute()
        name = Path(path).relative_to(root).as_posix() if is_file else f"model {number + 1}"
        outcome = ModelOutcome(name=name, calls=seen.calls)
        models.append(one := _Model(path, seen, work / f"{number}.onnx", min_snr, outcome))
        if not is_file:
            one.leave("The script opens it from memory. Give InferenceSession its path.")
        elif not seen.calls:
            one.leave("The script never calls its run. I/O binding is not recorded.")
        else:
            try:
                one.look()
            except TilepassError as error:
                one.leave(str(error))
    return models


def _is_usable(feeds: Feeds) -> bool:
    """Not the empty cache of a first step, nor a mask of infinities."""
    return all(a.size and (a.dtype.kind != "f" or np.isfinite(a).all()) for a in feeds.values())


def _settled(
    command: Sequence[str],
    recording: Recording,
    models: Sequence[_Model],
    timeout: float,
    flags: dict[str, Any],
) -> Replay | None:
    """The first run that passes. After each that fails, the noisiest drop-in gives way."""
    names = {one.path: one.outcome.name for one in models}
    while swapped := {one.path: one for one in models if one.is_swapped}:
        replay = _replayed(command, recording, models, timeout)
        if not replay.fault:
            return replay
        (where, why), alone = replay.fault, replay.alone
        noisiest = swapped[min(alone or swapped, key=lambda path: alone.get(path, 0))]
        why = f"With it, the script fails in {names[where]}: {why}."
        noisiest.give_way(why, alone.get(noisiest.path, 0), flags)
    return None


def _replayed(
    command: Sequence[str], recording: Recording, models: Sequence[_Model], timeout: float
) -> Replay:
    begin("Running the command with the drop-ins, in the emulator")
    with ExitStack() as stack:
        swapped = (one for one in models if one.is_swapped)
        runners = {m.path: stack.enter_context(open_runner(m.draft, "emulator")) for m in swapped}
        gates = {one.path: one.min_snr - _ADDED_UP_DB for one in models}
        replay = Replay(recording, runners, gates, {one.path: one.choices for one in models})
        try:
            watch(command, replay.answer, timeout)
        except ScriptFailed as error:
            replay.fault = replay.fault or (models[0].path, str(error).rstrip("."))
    replay.finish()
    return replay


def _not_checked(models: Sequence[_Model], replay: Replay | None, repeats: bool) -> Iterator[str]:
    if replay is None:
        yield "The script with the drop-ins. Each was judged alone, by its own build."
    elif not repeats:
        yield "Errors that add up: the script varies by itself, so only single calls were judged."
    elif replay.singly:
        yield f"Errors that add up in the last {replay.singly} calls: they were judged singly."
    for one in models:
        name, left = one.outcome.name, replay and (replay.calls - replay.emulated)[one.path]
        if one.outcome.build and one.varies:
            yield f"{name} inside the script: it draws noise, or predicts durations or a pitch."
        elif one.is_swapped and left:
            yield f"{left} calls of {name}: the emulator's hour had run out."
    yield "The script's own work between the calls, which no time here includes."
