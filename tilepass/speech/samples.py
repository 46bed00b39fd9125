"""Real inputs for a build. None is in the built-in corpus, so that ``eval`` meets new ones."""

from collections.abc import Sequence
from itertools import cycle

from tilepass.model.runtime import Feeds
from tilepass.speech.frontend import FrontEnd

# A build holds one of these out. On Piper's voices, unseen text then peaks at up to 1.6 times the
# calibrated range, inside the headroom of 2. With only three sentences it passes that headroom.
SENTENCES = (
    "Watch out!",
    "Is it far?",
    "Joe fixed the vase.",
    "Should we choose a usual path?",
    "Both young zebras jumped over my hedge.",
    "Nothing is quite so loud as a boy with a new drum.",
)


def sample_feeds(fronts: Sequence[FrontEnd]) -> list[Feeds]:
    """The sentences, shared out among the voices."""
    return [front.feeds(front.sample(text)) for text, front in zip(SENTENCES, cycle(fronts))]
