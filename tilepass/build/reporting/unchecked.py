"""What a build has not checked, for its report and its manifest."""

from collections.abc import Iterator, Mapping

from tilepass.build.checking.cases import TOO_LONG_TO_EMULATE, Cases
from tilepass.build.choosing.gate import Admitted
from tilepass.build.choosing.record import MARK
from tilepass.build.importing import MADE_UP, Imported
from tilepass.build.writing.assembly import Contents


def not_checked(
    contents: Contents, admitted: Mapping[str, Admitted], cases: Cases, read: Imported
) -> Iterator[str]:
    settings = contents.settings
    has_sizes = any(len(one.graphs) > 1 for one in admitted.values())
    if settings.chips:
        yield "Any run on a device. Times are the simulator's, and a chip's last bits may differ."
    if not settings.chips:
        yield "Anything on an NPU: the package has no chip."
    elif not settings.emulate:
        yield "The NPU's arithmetic: the emulator was turned off, so only fp32 graphs have run."
    elif has_sizes and any(chip.shares_weights for chip in settings.chips):
        yield (
            "The binaries themselves: the emulator cannot load one that holds several graphs, so "
            "it ran each graph from a compile of its own."
        )
    if settings.emulate and not cases.emulator:
        yield TOO_LONG_TO_EMULATE
    for name, own in admitted.items():
        if count := sum(check.input.endswith(MARK) for check in own.checks):
            yield (
                f"The larger graphs of step {name} in this computer's emulator: {count} figures "
                "are from the record that tilepass ships for the same bytes. --fresh runs them."
            )
    if MADE_UP in read.feeds:
        yield "Any real input: the build made one up. Give --inputs to check on yours."
    if (whole := sum(case.is_given for case in cases.cpu)) < (inputs := len(read.feeds)):
        yield f"{inputs - whole} of the {inputs} inputs, from end to end."
    for name, own in admitted.items():
        for hole in own.holes[:1]:
            yield (
                f"Inputs as odd as {hole.kind}: step {name} keeps about {hole.snr_db:.0f} dB of "
                "it, and its guard cannot tell it from an ordinary one."
            )
