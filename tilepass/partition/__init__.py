"""Finds the pieces that pay on the NPU, and makes buckets of them."""
