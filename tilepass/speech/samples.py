"""Real inputs for a build. None is in the built-in corpus, so that ``eval`` meets new ones."""

from collections.abc import Sequence
from itertools import cycle

from tilepass.model.runtime import Feeds
from tilepass.speech.frontend import FrontEnd

# With any one of these held out, unseen text stays inside the headroom of a Piper voice's ranges.
# The open vowels of the last one are the loudest sounds: without it, some windows run in float.
SENTENCES = (
    "Watch out!",
    "Is it far?",
    "Joe fixed the vase.",
    "Should we choose a usual path?",
    "Both young zebras jumped over my hedge.",
    "Nothing is quite so loud as a boy with a new drum.",
    "Ah, our car is parked in the yard.",
)


def sample_feeds(fronts: Sequence[FrontEnd]) -> list[Feeds]:
    """The sentences, shared out among the voices."""
    return [front.feeds(front.sample(text)) for text, front in zip(SENTENCES, cycle(fronts))]
