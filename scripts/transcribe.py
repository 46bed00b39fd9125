"""Word error rate of the WAVs that eval wrote, as Whisper hears them.

After eval --keep-stock it compares them with the stock model's, by PESQ too, and exits 1 if they
are more than a point apart. Needs: pip install torch transformers jiwer pesq scipy
"""

import argparse
import json
import re
import sys
from pathlib import Path
from statistics import median

import jiwer
from pesq import pesq
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

WHISPER_RATE = 16_000
MOST_APART = 0.01


def words(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower()))


def read(wav: Path):
    """At the rate of both Whisper and wideband PESQ."""
    rate, samples = wavfile.read(wav)
    return resample_poly(samples / 32768, WHISPER_RATE, rate)


def show_pesq(phrases: list[dict], folder: Path, stock: Path) -> None:
    wavs = [phrase["wav"] for phrase in phrases]
    scores = [pesq(WHISPER_RATE, read(stock / wav), read(folder / wav), "wb") for wav in wavs]
    print(f"PESQ: {min(scores):.2f} to {max(scores):.2f} of 4.64, median {median(scores):.2f}")


class Listener:
    def __init__(self, model: str) -> None:
        self.processor = WhisperProcessor.from_pretrained(model)
        self.whisper = WhisperForConditionalGeneration.from_pretrained(model)

    def hear(self, wav: Path) -> str:
        features = self.processor(read(wav), sampling_rate=WHISPER_RATE, return_tensors="pt")
        tokens = self.whisper.generate(features.input_features, language="en", task="transcribe")
        return words(self.processor.batch_decode(tokens, skip_special_tokens=True)[0])

    def error_rate(self, phrases: list[dict], folder: Path) -> float:
        said = [words(phrase["text"]) for phrase in phrases]
        heard = [self.hear(folder / phrase["wav"]) for phrase in phrases]
        for one, other in zip(said, heard, strict=True):
            if one != other:
                print(f"  {one} -> {other}")
        rate, count = jiwer.wer(said, heard), len(" ".join(said).split())
        print(f"{folder}: {rate:.1%} of {count} words in {len(said)} phrases", flush=True)
        return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="a results.json of eval")
    parser.add_argument("--model", default="openai/whisper-base")
    arguments = parser.parse_args()
    listener, missed = Listener(arguments.model), False
    print(f"Word error rate with {arguments.model}")
    for results in arguments.results:
        phrases = json.loads(results.read_bytes())["phrases"]
        ours = listener.error_rate(phrases, results.parent)
        if (stock := results.with_name("stock")).is_dir():
            show_pesq(phrases, results.parent, stock)
            met = abs(ours - listener.error_rate(phrases, stock)) <= MOST_APART
            print("met:   " if met else "MISSED:", "within one point of the stock model")
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
