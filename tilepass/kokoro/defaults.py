"""Kokoro's sizes, its voice and its sample rate."""

BUCKETS = (64, 96, 128, 160)
SENTENCE_SIZES = (64, 96, 128, 160, 224, 304, 400)  # Up to 10 seconds.
VOICE = "af_heart"
SAMPLE_RATE = 24_000
