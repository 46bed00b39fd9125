"""What a recipe supplies so that its model can speak: text to phonemes, and those to inputs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tilepass.model.runtime import Feeds
from tilepass.support.errors import BadInput
from tilepass.text.markup import GLUE, MARKUP, phonemes_of, stress_of, stressed
from tilepass.text.sentences import sentences
from tilepass.text.splitting import halves, is_spoken

_SPEEDS = (0.25, 4.0)
_NOTHING = "There is nothing to say: the phrase is empty, or only punctuation."


@dataclass(frozen=True)
class Utterance:
    """What is said in one run. ``words`` are what the phonemes were made from, if anything.

    One without phonemes is a ``pause`` of so many seconds.
    """

    phonemes: str
    words: str = ""
    pause: float = 0.0


def check_speed(speed: float) -> None:
    if not _SPEEDS[0] <= speed <= _SPEEDS[1]:
        raise BadInput(f"--speed must be from {_SPEEDS[0]} to {_SPEEDS[1]:g}, not {speed}.")


def check_symbols(phonemes: str, known: Collection[str], owner: str, hint: str) -> None:
    if unknown := [symbol for symbol in dict.fromkeys(phonemes) if symbol not in known]:
        names = ", ".join(f"{symbol!r} (U+{ord(symbol):04X})" for symbol in unknown[:8])
        raise BadInput(f"{owner} has no phoneme {names}. {hint}, or give text.")
    if not is_spoken(phonemes):
        raise BadInput(_NOTHING)


class TextReader(ABC):
    """Text to one model's phonemes. ``language`` is eSpeak's; ``scripts`` come besides Latin."""

    language: str
    scripts: Collection[str] | None = ()
    reads_digits = True

    @abstractmethod
    def ipa(self, words: str, following: str = "") -> str:
        """Words without markup in IPA. ``following`` is what the sentence goes on with."""

    @abstractmethod
    def symbols(self, ipa: str) -> str:
        """IPA in the model's own symbols."""

    @abstractmethod
    def checked(self, phonemes: str) -> str:
        """``phonemes`` tidied, if the model knows them all and they make a sound."""

    def phonemes(self, words: str) -> str:
        """A sentence, with its markup, in the model's own symbols."""
        words = words.replace(GLUE, " ")
        said, position = [], 0
        for markup in MARKUP.finditer(words):
            word, given = markup["word"] or "", phonemes_of(markup)
            before = self.ipa(words[position : markup.start()], word or given)
            given = given or self.symbols(stressed(self.ipa(word), stress_of(markup)))
            said += [self.symbols(before), given]
            position = markup.end()
        whole = "".join([*said, self.symbols(self.ipa(words[position:]))])
        return self.checked(whole) if said and is_spoken(whole) else whole

    def read(self, text: str) -> Iterator[Utterance]:
        """Sentence by sentence. One that makes no sound, such as a row of stars, is left out."""
        silent = True
        for words in sentences(text, self.language, self.scripts, self.reads_digits):
            if not isinstance(words, str):
                yield Utterance("", pause=words)
            elif is_spoken(phonemes := self.phonemes(words)):
                silent = False
                yield Utterance(phonemes, words)
        if silent:
            raise BadInput(_NOTHING)

    def read_whole(self, text: str) -> Utterance:
        parts = [part for part in self.read(text) if part.phonemes]
        return Utterance(" ".join(p.phonemes for p in parts), " ".join(p.words for p in parts))

    def halves(self, utterance: Utterance) -> list[Utterance]:
        """Cut in the words where there are any, since only they show names and numbers."""
        if not utterance.words:
            return [Utterance(half) for half in halves(utterance.phonemes)]
        return [Utterance(self.phonemes(half).strip(), half) for half in halves(utterance.words)]


class FrontEnd(TextReader):
    """One voice at one speed. ``most_phonemes`` is what the model takes in one run."""

    voice: str
    sample_rate: int
    most_phonemes: int

    @abstractmethod
    def feeds(self, phonemes: str) -> Feeds:
        """The stock model's inputs."""

    def sample(self, english: str) -> str:
        """Phonemes to build with."""
        return self.read_whole(english).phonemes
