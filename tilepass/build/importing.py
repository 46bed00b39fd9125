"""The model that a build cuts, and the inputs that it is built on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tilepass.build.defaults import optional_inputs, options_of, without_defaults
from tilepass.build.memories import with_fixed_memories
from tilepass.build.writing.assembly import ORIGINAL
from tilepass.checks.execute import gave_outputs, try_on_cpu
from tilepass.checks.feeds import FeedSource, shapes_of
from tilepass.checks.samples import Samples
from tilepass.importing.fixed_shapes import (
    declaring,
    fitting,
    pinned,
    settled_axes,
    shapes_to_pin,
    switched,
    switches_to_pin,
)
from tilepass.importing.lengths import probed_lengths
from tilepass.importing.time_dimension import any_length
from tilepass.model.dims import Shapes
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.store import stored
from tilepass.partition.piece import Piece
from tilepass.runner.package import Pinned
from tilepass.stages import feeds_key
from tilepass.support.errors import BadInput

MADE_UP = "a made-up input"
_MAX_WEIGHT_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Imported:
    """``edited`` is what gets cut, and is right within what is ``pinned``.

    The checks compare with ``original``. ``feeds`` are by label, the smallest first.
    ``beyond`` has one more that is not as pinned, if the user gave any.
    """

    original: Piece
    edited: Piece
    feeds: dict[str, Feeds]
    defaults: Feeds
    pinned: Pinned | None
    notes: list[str]
    beyond: dict[str, Feeds]


def imported(
    source: Model,
    sources: Sequence[FeedSource],
    shapes: Shapes,
    edit: Callable[[Model], Model] | None,
    speaks: bool,
) -> Imported:
    """With no ``sources``, an input is made up. A model that ``speaks`` takes no batch."""
    given = Samples.read(sources, source).by_source if sources else _made_up(source, shapes)
    source, defaults = without_defaults(source, options_of(source, set().union(*given.values())))
    # By content, so that nothing depends on the names of the files, or on their order.
    order = sorted(given.items(), key=lambda pair: _place(pair[1]))
    feeds: Mapping[str, Feeds] = {label: {**defaults, **one} for label, one in order}
    original, every = _as_piece(source), feeds
    edited = replace(original, proto=stored(edit(source))) if edit else original
    if switches := switches_to_pin(original.model, feeds):
        edited = replace(edited, proto=switched(edited.model, switches).proto)
        feeds = {n: one for n, one in feeds.items() if Pinned({}, "", [], switches).takes(one)}
    if fixed := shapes_to_pin(edited.model, shapes, feeds):
        edited = replace(edited, proto=pinned(edited.model, fixed).proto)
        feeds = fitting(edited.model, feeds)
    settled = settled_axes(edited.model, next(iter(feeds.values())))
    feeds = {n: one for n, one in feeds.items() if all(a.holds(shapes_of(one)) for a in settled)}
    if speaks and settled:  # A voice is not worth a second copy for batches.
        original, settled = replace(original, proto=declaring(original.model, settled).proto), []
    edited, limits = with_fixed_memories(edited, feeds)
    notes = []
    if weights := optional_inputs(source):
        notes.append(
            f"The export lists {len(weights)} weights as inputs, such as {weights[0]!r}. "
            "They are fixed. To keep one as an input, give it in --inputs."
        )
    limits = [*limits, *settled]
    limited = Pinned(fixed, ORIGINAL, limits, switches) if fixed or limits or switches else None
    beyond = [pair for pair in every.items() if limited and not limited.takes(pair[1])]
    return Imported(original, edited, dict(feeds), defaults, limited, notes, dict(beyond[-1:]))


def _place(feeds: Feeds) -> tuple[bool, int, str]:
    """The first input is cut and repeated to other lengths, which an empty cache cannot be."""
    sizes = [array.size for array in feeds.values()]
    return 0 in sizes, sum(sizes), feeds_key(feeds)


def _made_up(source: Model, shapes: Shapes) -> dict[str, Feeds]:
    """The longest of the usual lengths at which the model runs."""
    timed = any_length(pinned(source, shapes) if shapes else source, None)
    feeds = timed.feeds(sorted(probed_lengths(timed.graph), reverse=True))
    runs = try_on_cpu(timed.graph.model, feeds, enough=1)
    if not gave_outputs(runs[-1]):
        raise BadInput(
            f"{source.name} does not run on made-up inputs. Save real ones with np.savez, one "
            "array under each input's name, and give that file with --inputs."
        )
    return {MADE_UP: feeds[len(runs) - 1]}


def _as_piece(model: Model) -> Piece:
    if sum(file.stat().st_size for file in model.side_files()) > _MAX_WEIGHT_BYTES:
        raise BadInput(
            f"{model.name} has more than {_MAX_WEIGHT_BYTES / 1e9:.0f} GB of weights, which is the "
            "limit for a build. Take the vocoder out with tilepass cut, and build that."
        )
    return Piece(model.name, stored(model))
