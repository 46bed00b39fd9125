"""The user's inputs, and inputs of other lengths made from them."""

from collections.abc import Sequence

from tilepass.checks.feeds import FeedSource
from tilepass.checks.samples import Samples
from tilepass.checks.samples import excerpt as excerpt
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds


def read_inputs(sources: Sequence[FeedSource], model: Model) -> dict[str, Feeds]:
    return Samples.read(sources, model).by_source
