"""Word error rate of the WAVs that kokoro eval wrote, as Whisper hears them.

Needs: pip install torch transformers jiwer scipy
"""

import argparse
import re
from pathlib import Path

import jiwer
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from tilepass.kokoro.evaluation import Evaluation

WHISPER_RATE = 16_000


def words(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the results.json of kokoro eval")
    parser.add_argument("--model", default="openai/whisper-base")
    arguments = parser.parse_args()
    processor = WhisperProcessor.from_pretrained(arguments.model)
    whisper = WhisperForConditionalGeneration.from_pretrained(arguments.model)
    said, heard = [], []
    for phrase in Evaluation.load(arguments.results).phrases:
        rate, samples = wavfile.read(arguments.results.with_name(phrase.wav))
        audio = resample_poly(samples / 32768, WHISPER_RATE, rate)
        features = processor(audio, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
        tokens = whisper.generate(features, language="en", task="transcribe")
        said.append(words(phrase.text))
        heard.append(words(processor.batch_decode(tokens, skip_special_tokens=True)[0]))
        print(f"{said[-1]} -> {heard[-1]}")
    count = sum(len(text.split()) for text in said)
    print(f"Word error rate with {arguments.model}: {jiwer.wer(said, heard):.1%} of {count} words")


if __name__ == "__main__":
    main()
