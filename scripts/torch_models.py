"""Small networks of well-known kinds, with random weights, exported by both PyTorch exporters."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import ResNetConfig, ResNetModel


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
        self.net = ResNetModel(ResNetConfig(layer_type="basic", **sizes))

    def forward(self, image: Tensor) -> Tensor:
        return self.net(image).pooler_output.flatten(1)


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


class Block(nn.Module):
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
        if self.kind == "GroupNorm and SiLU":
            y = nn.functional.silu(self.norm(y))
        elif self.kind == "FiLM":
            gamma, beta = self.film(condition)[..., None, None].chunk(2, 1)
            y = torch.relu(y * (1 + gamma) + beta)
        else:
            y = nn.functional.silu(y)
            y = y * self.excite(y.mean((2, 3), keepdim=True))
        return x + self.last(y)


def exported(folder: Path) -> Iterator[tuple[str, Path]]:
    torch.manual_seed(0)
    maps = torch.randn(2, 64, 24, 20)
    networks = {
        "ResNet-18": (ResNet18(), (torch.randn(2, 3, 224, 224),)),
        "AdaIN style decoder": (
            StyleDecoder(),
            (torch.randn(2, 128, 24, 20), torch.randn(2, 128, 24, 20)),
        ),
        "GroupNorm and SiLU": (Block("GroupNorm and SiLU"), (maps,)),
        "FiLM": (Block("FiLM"), (maps, torch.randn(2, 16))),
        "Squeeze-and-excite": (Block("squeeze"), (maps,)),
    }
    for number, (name, (network, example)) in enumerate(networks.items()):
        for exporter in ("TorchScript", "dynamo"):
            path = folder / f"{number}-{exporter}.onnx"
            torch.onnx.export(
                network.eval(), example, path, dynamo=exporter == "dynamo", verbose=False
            )
            yield f"{name}, {exporter}", path
