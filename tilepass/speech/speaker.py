"""Text through a package, part by part."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tilepass.model.runtime import Array
from tilepass.runner import Call, Runner, TooLong
from tilepass.runner.runner import Fallback
from tilepass.speech.frontend import FrontEnd, Utterance
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.interruption import check_interrupted


@dataclass(frozen=True)
class Chunk:
    """Audio that is ready. ``phonemes`` is empty in a pause, and where a run goes on."""

    samples: Array
    phonemes: str
    calls: list[Call]

    @property
    def sizes(self) -> list[int]:
        return [call.size for call in self.calls if call.on_npu and call.size]

    @property
    def float_windows(self) -> int:
        return sum(call.fallback for call in self.calls)


class Speaker:
    """Speaks through ``runner``. What is too long for one run is cut in halves."""

    def __init__(self, runner: Runner, front: FrontEnd) -> None:
        self.runner, self.front = runner, front

    def utterances(self, text: str | None, phonemes: str | None) -> Iterable[Utterance]:
        if (text is None) == (phonemes is None):
            raise BadInput("Give either a text or --phonemes.")
        if phonemes is not None:
            return [Utterance(self.front.checked(phonemes))]
        return self.front.read(text or "")

    def runs(self, utterances: Iterable[Utterance]) -> Iterator[Utterance]:
        """The utterances, cut to what the stock model takes in one run."""
        for utterance in utterances:
            if len(utterance.phonemes) > self.front.most_phonemes:
                yield from self.runs(self.front.halves(utterance))
            else:
                yield utterance

    def chunks(self, utterances: Iterable[Utterance]) -> Iterator[Chunk]:
        for utterance in self.runs(utterances):
            if utterance.phonemes:
                yield from self._said(utterance)
            else:
                yield Chunk(np.zeros(round(utterance.pause * self.front.sample_rate), "f4"), "", [])

    def _said(self, utterance: Utterance) -> Iterator[Chunk]:
        """In halves if it is too long for the package's last NPU step, which makes the sound.

        An earlier step runs on the host, which does less harm than a cut in the sentence.
        """
        earlier = [step.name for step in self.runner.package.npu_steps[:-1]]
        with suppress(TooLong):
            whole = self._run(utterance.phonemes, host_fallback=earlier)
            return chain([next(whole)], whole)
        with suppress(BadInput):  # Unless it is one long word.
            return self.chunks(self.front.halves(utterance))
        return self._run(utterance.phonemes, host_fallback=True)

    def _run(self, phonemes: str, host_fallback: Fallback) -> Iterator[Chunk]:
        parts = self.runner.stream(self.front.feeds(phonemes), host_fallback)
        for number, part in enumerate(parts):
            check_interrupted()
            samples = part.outputs[next(iter(self.runner.package.outputs))].ravel()
            if not np.isfinite(samples).all():
                raise CheckFailed(
                    f"The audio of {phonemes[:40]!r} is NaN or infinite on the {self.runner.on}. "
                    "Check the voice, and compare it with the stock model by tilepass eval."
                )
            yield Chunk(samples, "" if number else phonemes, part.calls)
