"""Makes the schedules that ship for Piper's voices, in int16 and in fp16, as a build searches.

The medium voice takes five minutes on two cores, and the high one half an hour. The front, which
is the text encoder and the flow of both, takes a minute.
"""

import argparse
from dataclasses import replace
from itertools import islice

from tilepass.build.checking.cases import held_out_of
from tilepass.build.choosing.candidates import Wanted, candidates, size_groups
from tilepass.build.choosing.schedules import SHIPPED
from tilepass.build.request import Settings, Stretch
from tilepass.build.steps import make_step
from tilepass.build.trace import Trace, record
from tilepass.checks.samples import Samples
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.partition.piece import Piece
from tilepass.passes.binding import made_for
from tilepass.passes.plan import Plan
from tilepass.piper.frontend import PiperFrontEnd
from tilepass.piper.voices import find_voice
from tilepass.planning.floats import quickest_usual_plan
from tilepass.speech.samples import sample_feeds

VOICES = {"medium": "en_US-john-medium", "high": "en_GB-cori-high"}
SIZES = {"medium": (128,), "high": (80,)}  # Half a window, since the emulator is slow on this one.
BUDGET = 20_000.0
SETTINGS = Settings(chips=[DEFAULT_CHIP])


def trace_of(quality: str) -> Trace:
    voice = find_voice(VOICES[quality])
    model = load(voice.model)
    feeds = Samples.read(sample_feeds([PiperFrontEnd(voice.config, 0)]), model).by_source
    return record(Piece(model.name, model.proto), [Stretch()], feeds, None, {})


def tune_front() -> None:
    trace = trace_of("medium")
    minor = [piece for piece in trace.pieces if piece.is_minor]
    for name, piece in zip(("encoder", "flow"), minor, strict=True):
        step = make_step(piece, Stretch(piece.name), trace.values)
        bucket = step.bucket(size_groups(step, SETTINGS)[0][0])
        save(made_for(quickest_usual_plan(bucket, DEFAULT_CHIP), Graph(bucket)), name, "fp16")


def search(quality: str) -> None:
    for stale in SHIPPED.glob(f"piper-{quality}.*"):
        stale.unlink()
    trace = trace_of(quality)
    decoder = [piece for piece in trace.pieces if piece.on_npu][-1]
    step = make_step(decoder, Stretch(sizes=SIZES[quality]), trace.values)
    wanted = Wanted(step, step.sizes, SETTINGS, BUDGET, held_out_of([step]))
    # Integers if they win, and then the best in fp16.
    for chosen in islice(candidates([wanted], print), 2):
        *lost, winner = chosen[step.sizes[0]].lesson.schedules
        if winner.integers:
            save(winner, quality, "int16")
        else:
            save(winner, quality, "fp16")
            if lost and not (SHIPPED / f"piper-{quality}.int16.plan.json").exists():
                save(lost[-1], quality, "hopeful")
            return


def save(schedule: Plan, quality: str, kind: str) -> None:
    path = SHIPPED / f"piper-{quality}.{kind}.plan.json"
    replace(schedule, model=VOICES.get(quality, VOICES["medium"]), fingerprint="").save(path)
    print("Wrote", path)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("quality", choices=[*VOICES, "front"])
    if (quality := options.parse_args().quality) == "front":
        tune_front()
    else:
        search(quality)
