"""Cuts the HiFi-GAN decoder out of a Piper voice, to give the tuner a model of another family."""

import sys

from huggingface_hub import hf_hub_download
from onnx import TensorProto
from real_models import PUBLISHED

from tilepass.model.cut import Port, cut
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.model.save import save
from tilepass.model.types import TensorType

if __name__ == "__main__":
    piper = load(hf_hub_download(*PUBLISHED["Piper, ljspeech-medium"]))
    nodes = {node.label: node for node in Graph(piper).nodes}
    latent = Port("latent", TensorType(TensorProto.FLOAT, (1, 192, "frames")))
    waveform = Port("waveform", TensorType(TensorProto.FLOAT, (1, 1, "256*frames")))
    first, last = nodes["/dec/conv_pre/Conv"].input(0), nodes["/dec/Tanh"].output
    save(cut(piper, {first: latent}, {last: waveform}, "piper_decoder"), sys.argv[1])
