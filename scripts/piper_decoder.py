"""Cuts the HiFi-GAN decoder out of a Piper voice, and saves real inputs for it.

python scripts/piper_decoder.py decoder.onnx [FOLDER_FOR_INPUTS]
"""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto

from tilepass.checks.execute import run_on_cpu
from tilepass.model.cut import Port, cut
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import save
from tilepass.model.types import TensorType
from tilepass.piper.frontend import PiperFrontEnd
from tilepass.piper.voices import find_voice
from tilepass.speech.corpus import read_corpus

MEDIUM = "en_US-ljspeech-medium"
FULL_WIDTH = "en_GB-cori-high"  # Its decoder is HiFi-GAN V1: 512 channels, and four stages.
_LATENT = Port("latent", TensorType(TensorProto.FLOAT, (1, 192, "frames")))
_WAVEFORM = Port("waveform", TensorType(TensorProto.FLOAT, (1, 1, "256*frames")))


def decoder_and_inputs(name: str) -> tuple[Model, list[Feeds]]:
    """There is an input for each phrase of the built-in corpus."""
    voice = find_voice(name)
    piper = load(voice.model)
    nodes = {node.label: node for node in Graph(piper).nodes}
    latent = {nodes["/dec/conv_pre/Conv"].input(0): _LATENT}
    text = {name: Port(name, kind) for name, kind in required_inputs(piper.proto).items()}
    reader = PiperFrontEnd(voice.config)
    feeds = [reader.feeds(reader.read_whole(phrase.text).phonemes) for phrase in read_corpus()]
    inputs: list[Feeds] = list(run_on_cpu(cut(piper, text, latent, "front"), feeds))
    return cut(piper, latent, {nodes["/dec/Tanh"].output: _WAVEFORM}, "piper_decoder"), inputs


if __name__ == "__main__":
    decoder, latents = decoder_and_inputs(MEDIUM)
    save(decoder, sys.argv[1])
    for folder in map(Path, sys.argv[2:3]):
        folder.mkdir(parents=True, exist_ok=True)
        for number, arrays in enumerate(latents):
            np.savez(folder / f"{number:02}.npz", **arrays)
