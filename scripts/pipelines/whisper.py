"""Transcribes clips with whisper-tiny: python whisper.py MODELS DATA CLIP.wav..."""

import sys
from pathlib import Path

import numpy as np
from app import open_model, read_clip

PROMPT, END, MOST_TOKENS = [50258, 50259, 50359, 50363], 50257, 64
LAYERS, HEADS, SAMPLES, FFT, HOP = 4, 6, 480_000, 400, 160

models, data = Path(sys.argv[1]), np.load(Path(sys.argv[2], "tables.npz"))
encoder, decoder = (open_model(models / name) for name in ("encoder.onnx", "decoder_step.onnx"))


def log_mel(samples: np.ndarray) -> np.ndarray:
    padded = np.pad(np.pad(samples, (0, SAMPLES - len(samples))), FFT // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FFT)[::HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(FFT + 1)[:-1])) ** 2
    mel = np.log10(np.maximum(power @ data["filters"], 1e-10)).T
    return ((np.maximum(mel, mel.max() - 8) + 4) / 4)[None].astype(np.float32)


def transcribe(samples: np.ndarray) -> str:
    (heard,) = encoder.run(None, {"input_features": log_mel(samples)})
    feeds, caches = {}, [f"past_{kind}.{n}" for n in range(LAYERS) for kind in ("key", "value")]
    for cache in caches:
        name = cache.replace("past", "cross")
        memory = heard @ data[f"{name}.weight"].T + data[f"{name}.bias"]
        feeds[name] = memory.reshape(1, -1, HEADS, 64).transpose(0, 2, 1, 3).copy()
        feeds[cache] = feeds[name][:, :, :0]
    tokens = list(PROMPT)
    for position in range(MOST_TOKENS):
        step = {"token": np.array([[tokens[position]]]), "position": np.array([[position]])}
        logits, *grown = decoder.run(None, feeds | step)
        feeds |= zip(caches, grown, strict=True)
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
        if tokens[-1] == END:
            break
    return "".join(data["words"][token] for token in tokens if token < END)


for clip in sys.argv[3:]:
    print(f"{clip}: {transcribe(read_clip(clip))}")
