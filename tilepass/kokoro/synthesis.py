"""Runs the pieces in turn: front, source, a generator, tail."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilepass.kokoro.frontend import KokoroFrontEnd
from tilepass.kokoro.store import Store, Variant, bucket_sizes
from tilepass.kokoro.voices import find_voice
from tilepass.model.load import load
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array, Feeds, Staged, cpu_session, run
from tilepass.speech.frontend import Utterance
from tilepass.support.files import StrPath
from tilepass.tuning.outcome import Precision


@dataclass(frozen=True)
class Part:
    """A phrase, or a piece of one, that fits a bucket. ``feeds`` are each stage's, unpadded."""

    phonemes: str
    frames: int
    bucket: int
    feeds: dict[str, Feeds]


class Synthesiser:
    """Every stage runs in the session that defines bit-exact, since one ulp in F0 costs 90 dB."""

    def __init__(
        self,
        voice: StrPath,
        speed: float,
        tile: int | None,
        tuned: bool,
        buckets: Iterable[int],
        model: StrPath | None,
        precision: Precision = "fp16",
    ) -> None:
        self.speed = speed
        self.buckets = bucket_sizes(buckets)
        self.variant = Variant(tile, tuned, self.buckets, precision)
        found = find_voice(voice)
        self.voice, self.reader = found.table, KokoroFrontEnd(found, speed)
        self._read: dict[str, Utterance] = {}
        self.store = Store(model)
        self._sessions: dict[Path, Any] = {}
        self._paddings: dict[int, Padding] = {}

    def run(self, model: Path, feeds: Feeds) -> dict[str, Array]:
        if model not in self._sessions:
            self._sessions[model] = cpu_session(Staged(model))
        return run(self._sessions[model], feeds)

    def phonemize(self, text: str) -> str:
        """The words are kept, so that ``parts`` can cut around their names and numbers."""
        utterance = self.reader.read_whole(text)
        self._read[utterance.phonemes] = utterance
        return utterance.phonemes

    def parts(self, phonemes: str) -> Iterator[Part]:
        return self._parts(self._read.get(phonemes, Utterance(phonemes)))

    def _parts(self, utterance: Utterance) -> Iterator[Part]:
        if part := self._part(utterance.phonemes):
            yield part
            return
        for half in self.reader.halves(utterance):
            yield from self._parts(half)

    def _part(self, phonemes: str) -> Part | None:
        # Each phoneme takes a frame or more, and so does each end.
        if len(phonemes) > min(self.reader.most_phonemes, self.buckets[-1] - 2):
            return None
        front = dict(self.reader.feeds(phonemes))
        front["voice"] = front.pop("style")
        made = self.run(self.store.piece("front"), front)
        frames = made["features"].shape[-1] // 2
        if frames > self.buckets[-1]:
            return None
        source = {"f0": made.pop("f0")}
        generator = made | self.run(self.store.piece("source"), source)
        bucket = next(size for size in self.buckets if size >= frames)
        return Part(
            phonemes, frames, bucket, {"front": front, "source": source, "generator": generator}
        )

    def untiled(self, part: Part) -> Path:
        return self.store.bucket(part.bucket)

    def rewritten(self, part: Part) -> Path:
        return self.store.rewritten(part.bucket, self.variant)

    def padded(self, part: Part) -> Feeds:
        return self._padding(part).feeds(part.feeds["generator"], part.frames)

    def trimmed(self, part: Part, outputs: Feeds) -> Feeds:
        return self._padding(part).trim(outputs, part.frames)

    def waveform(self, part: Part, outputs: Feeds) -> Array:
        """From what a bucket gave for ``part``, wherever it ran."""
        return self._tail(self.trimmed(part, outputs))

    def stock_waveform(self, part: Part) -> Array:
        """What the unmodified, unpadded model says."""
        return self._tail(self.run(self.store.piece("generator"), part.feeds["generator"]))

    def _tail(self, spectrum: Feeds) -> Array:
        return self.run(self.store.piece("tail"), spectrum)["waveform"].ravel()

    def _padding(self, part: Part) -> Padding:
        if part.bucket not in self._paddings:
            padding = Padding.of(load(self.untiled(part)))
            assert padding is not None
            self._paddings[part.bucket] = padding
        return self._paddings[part.bucket]
