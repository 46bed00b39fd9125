"""Speaks with a pipeline shaped like Supertonic: python supertonic.py MODELS OUTPUT.npy TEXT..."""

import sys
from pathlib import Path

import numpy as np
from app import open_model

STEPS, LATENT, FRAMES_PER_SECOND = 8, 144, 44_100 / 3_072
NAMES = ("duration_predictor", "text_encoder", "vector_estimator", "vocoder")

durations, encoder, estimator, vocoder = (open_model(Path(sys.argv[1], f"{n}.onnx")) for n in NAMES)
rng = np.random.default_rng(0)
style = rng.standard_normal((1, 50, 256), np.float32)


def speak(text: str) -> np.ndarray:
    ids = np.array([list(text.encode())])
    words = {"text_ids": ids, "text_mask": np.ones((1, 1, ids.size), np.float32)}
    (seconds,) = durations.run(None, words)
    frames = int(np.ceil(seconds.item() * FRAMES_PER_SECOND))
    feeds = {
        "text_emb": encoder.run(None, words | {"style_ttl": style})[0],
        "style_ttl": style,
        "text_mask": words["text_mask"],
        "latent_mask": np.ones((1, 1, frames), np.float32),
        "total_step": np.array([STEPS], np.float32),
    }
    latent = rng.standard_normal((1, LATENT, frames), np.float32)
    for step in np.arange(STEPS, dtype=np.float32):
        (latent,) = estimator.run(
            None, feeds | {"noisy_latent": latent, "current_step": step[None]}
        )
    return vocoder.run(None, {"latent": latent})[0].ravel()


np.save(sys.argv[2], np.concatenate([speak(text) for text in sys.argv[3:]]))
