"""Chooses the part of a whole model that runs on the NPU, and cuts the model there."""
