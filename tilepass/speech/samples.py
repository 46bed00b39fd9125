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
# For a model that takes a sentence whole, in graphs of several sizes: from five seconds to ten.
LONG_SENTENCES = (
    "The judge thought about it for a while, and then she asked for the next witness.",
    "Although the path looked short on the map, it took us most of the day to reach the top, and "
    "it was dark when we got back.",
    "My uncle, who had never been further than the next town, sold his shop one spring, bought a "
    "ticket to Lisbon, and did not come home for years.",
)


def sample_feeds(fronts: Sequence[FrontEnd], sentences: Sequence[str] = SENTENCES) -> list[Feeds]:
    """The sentences, shared out among the voices."""
    return [front.feeds(front.sample(text)) for text, front in zip(sentences, cycle(fronts))]
