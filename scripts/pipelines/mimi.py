"""Decodes codes with Mimi: python mimi.py MODELS OUTPUT.npy CODES.npy..."""

import sys
from pathlib import Path

import numpy as np
from app import open_model

decoder = open_model(Path(sys.argv[1], "decoder.onnx"))
sounds = [decoder.run(None, {"codes": np.load(codes)})[0].ravel() for codes in sys.argv[3:]]
np.save(sys.argv[2], np.concatenate(sounds))
