"""Exports the pipelines' models: python export.py FOLDER CLIPS [NAME...]

CLIPS is a folder of WAV files, from which Mimi's codes are made. It needs torch, transformers
and onnxscript.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from app import read_clip
from export_supertonic import export_supertonic
from torch import Tensor, nn


class Calling(nn.Module):
    def __init__(self, model: nn.Module, call) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor):
        return self.call(self.model, *inputs)


def export(module: nn.Module, inputs: dict, outputs: list[str], path: Path, **more) -> None:
    names = {"input_names": list(inputs), "output_names": outputs}
    torch.onnx.export(module.eval(), tuple(inputs.values()), path, **names, **more)


def whisper_step(decoder: nn.Module, token: Tensor, position: Tensor, *memories: Tensor):
    """One token, with a cache that grows and the encoder's keys and values as inputs."""

    def heads(x: Tensor) -> Tensor:
        return x.view(1, -1, 6, 64).transpose(1, 2)

    def attend(layer: nn.Module, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        weights = (heads(layer.q_proj(x)) @ keys.transpose(2, 3) * 0.125).softmax(-1)
        return layer.out_proj((weights @ values).transpose(1, 2).reshape(1, 1, -1))

    x, grown = decoder.embed_tokens(token) + decoder.embed_positions.weight[position], []
    for number, layer in enumerate(decoder.layers):
        keys, values, *cross = memories[4 * number : 4 * number + 4]
        own, normed = layer.self_attn, layer.self_attn_layer_norm(x)
        grown.append(torch.cat([keys, heads(own.k_proj(normed))], 2))
        grown.append(torch.cat([values, heads(own.v_proj(normed))], 2))
        x = x + attend(own, normed, *grown[-2:])
        x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), *cross)
        x = x + layer.fc2(nn.functional.gelu(layer.fc1(layer.final_layer_norm(x))))
    return decoder.layer_norm(x) @ decoder.embed_tokens.weight.T, *grown


def export_whisper(folder: Path) -> None:
    name, settings = "openai/whisper-tiny", {"dynamo": False, "opset_version": 17}
    model = transformers.WhisperModel.from_pretrained(name, attn_implementation="eager")
    encoder = Calling(model.encoder, lambda own, x: own(x).last_hidden_state)
    features = {"input_features": torch.zeros(1, 80, 3000)}
    export(encoder, features, ["last_hidden_state"], folder / "encoder.onnx", **settings)
    inputs, tables = {"token": torch.tensor([[1]]), "position": torch.tensor([[4]])}, {}
    for n, layer in enumerate(model.decoder.layers):
        projections = {"key": layer.encoder_attn.k_proj, "value": layer.encoder_attn.v_proj}
        for kind, length in (("past", 4), ("cross", 1500)):
            inputs |= {f"{kind}_{one}.{n}": torch.zeros(1, 6, length, 64) for one in projections}
        for one, linear in projections.items():
            tables[f"cross_{one}.{n}.weight"] = linear.weight
            tables[f"cross_{one}.{n}.bias"] = np.float32(0) if linear.bias is None else linear.bias
    grown = {one: one.replace("past", "present") for one in inputs if one.startswith("past")}
    axes = {one: {2: "past"} for one in grown} | {one: {2: "present"} for one in grown.values()}
    step, path = Calling(model.decoder, whisper_step), folder / "decoder_step.onnx"
    export(step, inputs, ["logits", *grown.values()], path, dynamic_axes=axes, **settings)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    words = processor.batch_decode([[n] for n in range(model.config.eos_token_id)])
    filters = processor.feature_extractor.mel_filters
    tables = {key: torch.as_tensor(one).detach().numpy() for key, one in tables.items()}
    np.savez(folder / "tables.npz", words=words, filters=filters, **tables)


def export_wav2vec2(folder: Path) -> None:
    name = "facebook/wav2vec2-base-960h"
    model = Calling(transformers.Wav2Vec2ForCTC.from_pretrained(name), lambda own, x: own(x).logits)
    axes = {"input_values": {0: "batch", 1: "samples"}, "logits": {0: "batch", 1: "frames"}}
    inputs, path = {"input_values": torch.randn(1, 16_000)}, folder / "wav2vec2.onnx"
    export(model, inputs, ["logits"], path, dynamic_axes=axes, dynamo=False, opset_version=17)
    numbers = transformers.AutoTokenizer.from_pretrained(name).get_vocab()
    np.savez(folder / "tables.npz", letters=sorted(numbers, key=numbers.get))


def export_mimi(folder: Path) -> None:
    """With the codes of the clips' first 20 seconds, and of their last."""
    model = transformers.MimiModel.from_pretrained("kyutai/mimi").eval()
    speech = np.concatenate([read_clip(str(clip), 24_000) for clip in sorted(CLIPS.glob("*.wav"))])
    for name, part in (("seen", speech[:480_000]), ("unseen", speech[-480_000:])):
        codes = model.encode(torch.tensor(part)[None, None], num_quantizers=8).audio_codes
        np.save(folder / f"{name}.npy", codes.numpy())
    decoder = Calling(model, lambda own, codes: own.decode(codes, return_dict=False)[0])
    inputs, shapes = {"codes": codes[..., :30].contiguous()}, (({2: torch.export.Dim.DYNAMIC},),)
    settings = {"dynamic_shapes": shapes, "dynamo": True, "external_data": False}
    export(decoder, inputs, ["audio"], folder / "decoder.onnx", **settings)


EXPORTS = {
    "whisper": export_whisper,
    "supertonic": export_supertonic,
    "mimi": export_mimi,
    "wav2vec2": export_wav2vec2,
}
FOLDER, CLIPS = Path(sys.argv[1]), Path(sys.argv[2])

for pipeline in sys.argv[3:] or EXPORTS:
    (FOLDER / pipeline).mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        EXPORTS[pipeline](FOLDER / pipeline)
