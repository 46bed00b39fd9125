"""Transcribes clips with wav2vec2-base-960h: python wav2vec2.py MODELS DATA CLIP.wav..."""

import sys
from itertools import groupby
from pathlib import Path

import numpy as np
from app import open_model, read_clip

model = open_model(Path(sys.argv[1], "wav2vec2.onnx"))
letters = np.load(Path(sys.argv[2], "tables.npz"))["letters"]

for clip in sys.argv[3:]:
    samples = read_clip(clip)
    scaled = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
    (logits,) = model.run(None, {"input_values": scaled[None].astype(np.float32)})
    text = "".join(letters[n] for n, _ in groupby(logits[0].argmax(1)) if n).replace("|", " ")
    print(f"{clip}: {text}")
