"""Answers a script's calls from the drop-ins in the emulator, and judges all that follows."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import log10
from statistics import fmean

from tilepass.build.script.recording import Recording, power
from tilepass.build.script.watching import Call
from tilepass.checks.compare import SNR_LIMIT_DB, compare, missed_db
from tilepass.checks.points import Point, describe, figures, holds
from tilepass.model.runtime import Array, Feeds
from tilepass.runner import Runner
from tilepass.runner.package import PointFigure
from tilepass.support.errors import BadInput, OutsideFailure

log = logging.getLogger(__name__)
_MOST_SECONDS = 3600.0


class Replay:
    """One run. Every model's outputs must keep its entry in ``gates``, in dB.

    At its ``choices`` the same logits must win, and the script goes on from the original's.

    If the script repeats itself, they are compared with the recording's, so that errors add
    up. ``alone`` has what each drop-in kept at worst of the original's result for the same inputs.
    """

    def __init__(
        self,
        recording: Recording,
        runners: Mapping[str, Runner],
        gates: Mapping[str, float],
        choices: Mapping[str, Sequence[Point]],
    ) -> None:
        self._recording, self._runners, self._gates = recording, runners, gates
        self._choices = choices
        self.chosen: dict[str, list[PointFigure]] = defaultdict(list)
        self._deadline = time.monotonic() + _MOST_SECONDS
        self.calls, self.emulated, self.on_cpu = Counter[str](), Counter[str](), Counter[str]()
        self.alone: dict[str, float] = {}
        self.kept: dict[str, float] = {}
        self.singly = 0
        self.fault: tuple[str, str] | None = None

    def answer(self, call: Call) -> Feeds:
        """After a fault the script goes on with the originals, so that it ends as it would."""
        model, number = call.model, self.calls[call.model]
        if not call.outputs or model not in self._recording.models:
            return {}
        self.calls[model] += 1
        if self.fault or time.monotonic() > self._deadline:
            return {}
        made = self._emulate(call) if model in self._runners else call.outputs
        stock = self._recording.outputs(model, number)
        self.singly += stock is None
        expected = call.outputs if stock is None or stock.keys() != made.keys() else stock
        for name, wanted in expected.items():
            snr = self._snr(model, name, wanted, made[name])
            self.kept[model] = min(snr, self.kept.get(model, snr))
            if snr < (needed := self._gates[model]):
                kept = f"keeps {missed_db(snr)}, and {needed:g} are needed"
                kept = kept if wanted.shape == made[name].shape else "has another shape"
                self.fault = model, f"at call {number + 1}, output {name!r} {kept}"
        for figure in figures(self._choices.get(model, ()), [dict(expected)], [dict(made)]):
            self.chosen[model].append(figure)
            made = {**made, figure.value: expected[figure.value]}
            if not holds(figure):
                self.fault = model, f"at call {number + 1}, {describe(figure)}"
        return made if made is not call.outputs and not self.fault else {}

    def finish(self) -> None:
        for model, seen in self._recording.models.items():
            if self._recording.repeats and not self.fault and self.calls[model] != seen.calls:
                self.fault = model, f"it is called {self.calls[model]} times, and not {seen.calls}"

    def _emulate(self, call: Call) -> Feeds:
        model, runner = call.model, self._runners[call.model]
        log.info("Call %d of %d", self.calls[model], self._recording.models[model].calls)
        try:
            result = runner.run(call.feeds)
        except (BadInput, OutsideFailure) as error:
            if isinstance(error.__cause__, OSError):  # A full disk is no fault of this model.
                raise
            self.alone[model] = -SNR_LIMIT_DB
            self.fault = model, f"at call {self.calls[model]}, {str(error).rstrip('.')}"
            return call.outputs
        made = {name: result.outputs[name] for name in call.outputs}
        snrs = [self._snr(model, name, call.outputs[name], made[name]) for name in made]
        self.alone[model] = min(*snrs, self.alone.get(model, SNR_LIMIT_DB))
        self.emulated[model] += 1
        self.on_cpu[model] += bool(result.float_windows)
        return made

    def _snr(self, model: str, name: str, wanted: Array, made: Array) -> float:
        """A quiet call, such as a pause in a stream, is held against the output's usual level."""
        snr, own = compare(wanted, made).snr_db, power(wanted)
        usual = fmean(self._recording.models[model].powers.get(name) or [0])
        is_quiet = 0 < own < usual and wanted.dtype.kind == "f" and abs(snr) < SNR_LIMIT_DB
        return snr + 10 * log10(usual / own) if is_quiet else snr
