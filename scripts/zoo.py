"""Fills a folder with models to try tilepass on. Needs torch, onnxscript and transformers.

python scripts/zoo.py FOLDER [vocoders] [images] [published]

The vocoders and the image networks have random weights, and come from both of PyTorch's
exporters. The published models are other people's, as downloaded.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

MELS, WIDTH, FRAMES = 20, 32, 32
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PUBLISHED = {
    "kokoro": (KOKORO, "onnx/model.onnx"),
    "kokoro_quantized": (KOKORO, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
}


def conv(
    inputs: int, outputs: int, kernel: int = 3, dilation: int = 1, **more: object
) -> nn.Conv1d:
    more.setdefault("padding", (kernel - 1) * dilation // 2)
    return nn.Conv1d(inputs, outputs, kernel, dilation=dilation, **more)


class Block(nn.Module):
    """``step(x, *layers)``, for what nn.Sequential cannot say."""

    def __init__(self, step: Callable[..., Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.step, self.layers = step, nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.step(x, *self.layers)


def residual(*layers: nn.Module) -> Block:
    return Block(lambda x, inner: x + inner(x), nn.Sequential(*layers))


def vocoder(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(conv(MELS, WIDTH, 7), *layers, conv(WIDTH, 1, 7), nn.Tanh())


def melgan() -> nn.Module:
    def stack(dilation: int) -> Block:
        wide = weight_norm(conv(WIDTH, WIDTH, 3, dilation, padding=0))
        return residual(nn.LeakyReLU(0.2), nn.ReflectionPad1d(dilation), wide)

    up = weight_norm(nn.ConvTranspose1d(WIDTH, WIDTH, 10, 5, padding=3, output_padding=1))
    return vocoder(
        nn.ReflectionPad1d(3), conv(WIDTH, WIDTH, 7, padding=0), up, *map(stack, (1, 3, 9))
    )


class AliasFreeSnake(nn.Module):
    """BigVGAN's activation: up by two, Snake, and down again, through a low-pass filter."""

    def __init__(self) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.randn(WIDTH) * 0.3)
        window = torch.hann_window(14)[1:-1]
        self.register_buffer("taps", (window / window.sum()).view(1, 1, 12))

    def forward(self, x: Tensor) -> Tensor:
        taps, alpha = self.taps.expand(WIDTH, -1, -1), self.alpha.exp()[None, :, None]
        x = functional.pad(x, (5, 5), mode="replicate")
        x = 2 * functional.conv_transpose1d(x, taps, stride=2, groups=WIDTH)[..., 15:-15]
        x = x + torch.sin(x * alpha).pow(2) / (alpha + 1e-9)
        return functional.conv1d(
            functional.pad(x, (5, 6), mode="replicate"), taps, stride=2, groups=WIDTH
        )


def bigvgan() -> nn.Module:
    up = nn.ConvTranspose1d(WIDTH, WIDTH, 8, 4, padding=2)
    return vocoder(up, residual(AliasFreeSnake(), conv(WIDTH, WIDTH, 7, 3)), AliasFreeSnake())


def wavenet() -> nn.Module:
    def gates(x: Tensor, *layers: nn.Module) -> Tensor:
        skips = torch.zeros_like(x)
        for layer in layers:
            a, b = layer(functional.pad(x, (2 * layer.dilation[0], 0))).chunk(2, dim=1)
            gated = torch.tanh(a) * torch.sigmoid(b)
            x, skips = x + gated, skips + gated
        return skips

    layers = (conv(WIDTH, 2 * WIDTH, 3, dilation, padding=0) for dilation in (1, 2, 4, 8))
    return vocoder(nn.Upsample(scale_factor=4), Block(gates, *layers))


def group_norm() -> nn.Module:
    def up(x: Tensor) -> Tensor:
        return functional.interpolate(x, size=x.shape[-1] * 3)

    blocks = (residual(nn.GroupNorm(n, WIDTH), nn.SiLU(), conv(WIDTH, WIDTH)) for n in (4, 1))
    return vocoder(Block(up), *blocks, nn.InstanceNorm1d(WIDTH, affine=True), nn.BatchNorm1d(WIDTH))


def shuffle() -> nn.Module:
    def pixels(x: Tensor) -> Tensor:
        batch, channels, length = x.shape
        return (
            x.view(batch, channels // 4, 4, length)
            .transpose(2, 3)
            .reshape(batch, channels // 4, -1)
        )

    excite = nn.Sequential(nn.AdaptiveAvgPool1d(1), conv(WIDTH, WIDTH, 1), nn.Sigmoid())
    return vocoder(
        conv(WIDTH, 4 * WIDTH),
        Block(pixels),
        nn.PReLU(WIDTH),
        Block(lambda x, gate: x * gate(x), excite),
        Block(lambda x: x.repeat_interleave(2, dim=2)),
        nn.Upsample(scale_factor=2, mode="linear"),
        nn.AvgPool1d(3, 1, 1),
    )


def istft() -> nn.Module:
    def head(x: Tensor, overlap: nn.Module) -> Tensor:
        size, phase = torch.exp(x[:, :9]), torch.sin(x[:, 9:])
        parts = torch.cat([size * torch.cos(phase), size * torch.sin(phase)], dim=1)
        return overlap(parts)[..., 8:-8].squeeze(1)

    return nn.Sequential(
        conv(MELS, WIDTH, 7),
        nn.ConvTranspose1d(WIDTH, WIDTH, 16, 8, padding=4),
        nn.ReflectionPad1d((1, 0)),
        conv(WIDTH, 18, 7),
        Block(head, nn.ConvTranspose1d(18, 1, 16, 4, bias=False)),
    )


def convnext_v2() -> nn.Module:
    def block(x: Tensor, depthwise: nn.Module, up: nn.Module, down: nn.Module) -> Tensor:
        y = depthwise(x)
        centred = y - y.mean(1, keepdim=True)
        y = centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)
        y = functional.gelu(up(y.transpose(1, 2)))
        response = torch.norm(y, p=2, dim=1, keepdim=True)
        y = y + y * response / (response.mean(-1, keepdim=True) + 1e-6)
        return x + down(y).transpose(1, 2)

    layers = conv(WIDTH, WIDTH, 7, groups=WIDTH), nn.Linear(WIDTH, 64), nn.Linear(64, WIDTH)
    return vocoder(
        Block(block, *layers), nn.ConvTranspose1d(WIDTH, WIDTH, 3, 2, 1, 1, groups=WIDTH)
    )


def two_axes() -> nn.Module:
    """Parallel WaveGAN's upsampler, which treats the spectrogram as a picture."""

    def stretch(x: Tensor, smooth: nn.Module) -> Tensor:
        return smooth(functional.interpolate(x.unsqueeze(1), scale_factor=(1, 4))).squeeze(1)

    replicate = conv(WIDTH, WIDTH, 5, padding_mode="replicate")
    return vocoder(replicate, Block(stretch, nn.Conv2d(1, 1, (1, 9), padding=(0, 4))), nn.Mish())


def adain() -> nn.Module:
    def normalise(x: Tensor) -> Tensor:
        return (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-3)

    return vocoder(nn.Upsample(scale_factor=4, mode="linear"), conv(WIDTH, WIDTH), Block(normalise))


def codes() -> nn.Module:
    def look_up(x: Tensor, *books: nn.Module) -> Tensor:
        return sum(book(x[:, n]) for n, book in enumerate(books)).transpose(1, 2)

    trim = Block(lambda x: x[..., : x.shape[-1] - 4])
    books = Block(look_up, nn.Embedding(50, MELS), nn.Embedding(50, MELS))
    return nn.Sequential(books, vocoder(nn.ConvTranspose1d(WIDTH, WIDTH, 8, 4), trim, nn.ELU()))


def families() -> Iterator[tuple[str, nn.Module, Tensor]]:
    mel = torch.randn(1, MELS, FRAMES)
    for build in (melgan, bigvgan, wavenet, group_norm, shuffle, istft, convnext_v2, two_axes):
        yield build.__name__, build().eval(), mel
    yield "codes", codes().eval(), torch.randint(50, (1, 2, FRAMES))
    yield "adain", adain().eval(), mel


class StyleDecoder(nn.Module):
    """AdaIN between two feature maps, then a decoder, after Huang and Belongie (2017)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.ReflectionPad2d(1), nn.Conv2d(128, 64, 3), nn.ReLU(), nn.Upsample(scale_factor=2)),
            *(nn.ReflectionPad2d(1), nn.Conv2d(64, 3, 3)),
        )

    def forward(self, content: Tensor, style: Tensor) -> Tensor:
        def statistics(x: Tensor) -> tuple[Tensor, Tensor]:
            rows = x.flatten(2)
            return rows.mean(2)[..., None, None], (rows.var(2) + 1e-5).sqrt()[..., None, None]

        (mean, deviation), (shift, scale) = statistics(content), statistics(style)
        return self.layers((content - mean) / deviation * scale + shift)


class ImageBlock(nn.Module):
    """Two Convs round GroupNorm and SiLU, FiLM, or squeeze-and-excite."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.first, self.last = nn.Conv2d(64, 64, 3, padding=1), nn.Conv2d(64, 64, 3, padding=1)
        self.norm, self.film = nn.GroupNorm(8, 64), nn.Linear(16, 128)
        self.excite = nn.Sequential(
            nn.Conv2d(64, 8, 1), nn.ReLU(), nn.Conv2d(8, 64, 1), nn.Sigmoid()
        )
        for parameter in self.norm.parameters():
            nn.init.normal_(parameter)

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        y = self.first(x)
        if self.kind == "group_norm":
            y = functional.silu(self.norm(y))
        elif self.kind == "film":
            gamma, beta = self.film(condition)[..., None, None].chunk(2, 1)
            y = torch.relu(y * (1 + gamma) + beta)
        else:
            y = functional.silu(y)
            y = y * self.excite(y.mean((2, 3), keepdim=True))
        return x + self.last(y)


def resnet() -> nn.Module:
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return Block(lambda image, net: net(image).pooler_output.flatten(1), ResNetModel(config))


def export(net: nn.Module, example: tuple[Tensor, ...], stem: Path, **ways: dict) -> None:
    for way, options in ways.items():
        path = f"{stem}.{way}.onnx"
        torch.onnx.export(
            net.eval(), example, path, dynamo=way == "dynamo", verbose=False, **options
        )


def vocoders(folder: Path) -> None:
    names = {"input_names": ["x"], "output_names": ["y"]}
    script = {"dynamic_axes": {"x": {0: "batch", 2: "frames"}}, "opset_version": 17}
    frames = torch.export.Dim("frames", min=8, max=4096)
    dynamo = {"dynamic_shapes": ({2: frames},), "external_data": False}
    for name, net, example in families():
        export(net, (example,), folder / name, script=script | names, dynamo=dynamo | names)


def images(folder: Path) -> None:
    maps, features = torch.randn(2, 64, 24, 20), (2, 128, 24, 20)
    networks = {
        "resnet18": (resnet(), (torch.randn(2, 3, 224, 224),)),
        "style_decoder": (StyleDecoder(), (torch.randn(features), torch.randn(features))),
        "group_norm": (ImageBlock("group_norm"), (maps,)),
        "film": (ImageBlock("film"), (maps, torch.randn(2, 16))),
        "squeeze_and_excite": (ImageBlock("squeeze"), (maps,)),
    }
    for name, (net, example) in networks.items():
        export(net, example, folder / name, script={}, dynamo={})


def published(folder: Path) -> None:
    for name, place in PUBLISHED.items():
        shutil.copyfile(hf_hub_download(*place), folder / f"{name}.onnx")


KINDS = {"vocoders": vocoders, "images": images, "published": published}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= KINDS.keys():
        sys.exit(__doc__)
    for kind in sys.argv[2:] or KINDS:
        torch.manual_seed(0)
        destination = Path(sys.argv[1], kind)
        destination.mkdir(parents=True, exist_ok=True)
        KINDS[kind](destination)
