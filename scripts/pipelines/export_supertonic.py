"""Four models with Supertonic's layers and widths, and random weights. It needs torch."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

LATENT, TEXT, WIDE, HEADS, CHUNK = 144, 256, 512, 4, 6


def normed(norm: nn.Module, x: Tensor) -> Tensor:
    return norm(x.transpose(1, 2)).transpose(1, 2)


class ConvNeXt(nn.Module):
    def __init__(self, width: int, inner: int, kernel: int, dilation: int, causal: bool) -> None:
        super().__init__()
        reach = (kernel - 1) * dilation
        self.ends = (reach, 0) if causal else (reach // 2, reach // 2)
        self.depthwise = nn.Conv1d(width, width, kernel, dilation=dilation, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.Sequential(nn.Conv1d(width, inner, 1), nn.GELU(), nn.Conv1d(inner, width, 1))
        self.gamma = nn.Parameter(0.5 + torch.rand(1, width, 1) / 2)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        x = x if mask is None else x * mask
        mixed = self.depthwise(functional.pad(x, self.ends, "replicate"))
        mixed = mixed if mask is None else mixed * mask
        x = x + self.gamma * self.mlp(normed(self.norm, mixed))
        return x if mask is None else x * mask


class Stack(nn.ModuleList):
    def __init__(self, width: int, inner: int, dilations: list[int], causal: bool = False) -> None:
        kernel = 7 if causal else 5
        super().__init__(ConvNeXt(width, inner, kernel, one, causal) for one in dilations)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        for block in self:
            x = block(x, mask)
        return x


class Attention(nn.Module):
    """Given the memory's mask, it turns queries and keys by their share of their own length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (
            nn.Linear(width, TEXT),
            nn.Linear(TEXT, TEXT),
            nn.Linear(TEXT, TEXT),
        )
        self.out, self.norm = nn.Linear(TEXT, width), nn.LayerNorm(width, eps=1e-6)
        self.register_buffer("theta", 10 * 1e4 ** -(torch.arange(32) / 32))
        self.register_buffer("increments", torch.arange(1000.0).view(1, -1, 1))

    def turned(self, x: Tensor, mask: Tensor) -> Tensor:
        angles = self.increments[:, : x.shape[2]] / mask.sum((1, 2)).view(-1, 1, 1) * self.theta
        cos, sin, a, b = angles.cos()[:, None], angles.sin()[:, None], x[..., :32], x[..., 32:]
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    def forward(self, x: Tensor, mask: Tensor, memory: Tensor, known: Tensor | None) -> Tensor:
        q, k, v = self.q(x.transpose(1, 2)), self.k(memory), self.v(memory)
        q, k, v = (one.view(one.shape[0], -1, HEADS, 64).transpose(1, 2) for one in (q, k, v))
        if known is None:
            scores = q @ k.tanh().transpose(2, 3) / 16
        else:
            scores = self.turned(q, mask) @ self.turned(k, known).transpose(2, 3) / 16
            scores = scores.masked_fill(known[:, None] == 0, -torch.inf)
        mixed = self.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return normed(self.norm, x + mixed.transpose(1, 2) * mask) * mask


class DurationPredictor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table, self.stack = nn.Embedding(256, 64), Stack(64, 256, [1] * 6)
        self.out = nn.Conv1d(64, 1, 1)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        each = self.out(self.stack(self.table(ids).transpose(1, 2), mask)).sigmoid()
        return (0.14 * each * mask).sum((1, 2))


class TextEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table, self.stack = nn.Embedding(256, TEXT), Stack(TEXT, 1024, [1] * 10)
        self.own = nn.ModuleList(Attention(TEXT) for _ in range(4))
        self.styled = nn.ModuleList(Attention(TEXT) for _ in range(2))

    def forward(self, ids: Tensor, style: Tensor, mask: Tensor) -> Tensor:
        x = self.stack(self.table(ids).transpose(1, 2), mask)
        for attention in self.own:
            x = attention(x, mask, x.transpose(1, 2), mask)
        for attention in self.styled:
            x = attention(x, mask, style, None)
        return x


class VectorEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def block() -> nn.Module:
            stacks = [Stack(WIDE, 1024, one) for one in ([1, 2, 4, 8], [1], [1])]
            return nn.ModuleList([*stacks, nn.Linear(64, WIDE), Attention(WIDE), Attention(WIDE)])

        self.register_buffer("rates", 1000 * 1e4 ** -(torch.arange(32) / 31))
        self.time = nn.Sequential(nn.Linear(64, 256), nn.Mish(), nn.Linear(256, 64))
        self.first, self.out = nn.Conv1d(LATENT, WIDE, 1), nn.Conv1d(WIDE, LATENT, 1)
        self.blocks, self.last = (
            nn.ModuleList(block() for _ in range(4)),
            Stack(WIDE, 1024, [1] * 4),
        )

    def forward(self, latent, text, style, mask, known, step, steps) -> Tensor:
        angles = (step / steps)[:, None] * self.rates
        time, x = self.time(torch.cat([angles.sin(), angles.cos()], -1)), self.first(latent) * mask
        for first, second, third, timed, worded, styled in self.blocks:
            x = second(first(x, mask) + timed(time)[..., None], mask)
            x = styled(third(worded(x, mask, text.transpose(1, 2), known), mask), mask, style, None)
        return (latent + self.out(self.last(x, mask)) / steps[:, None, None]) * mask


class Vocoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm = nn.Conv1d(LATENT // CHUNK, WIDE, 7), nn.BatchNorm1d(WIDE)
        self.stack = Stack(WIDE, 2048, [1, 2, 4, 1, 2, 4, 1, 1, 1, 1], causal=True)
        self.head = nn.Sequential(nn.Conv1d(WIDE, 2048, 3), nn.PReLU(), nn.Conv1d(2048, 512, 1))

    def forward(self, latent: Tensor) -> Tensor:
        x = latent.view(latent.shape[0], LATENT // CHUNK, CHUNK, -1).transpose(2, 3).flatten(2)
        x = self.norm(self.stack(self.first(functional.pad(x, (6, 0), "replicate"))))
        return self.head(functional.pad(x, (2, 0), "replicate")).transpose(1, 2).flatten(1)


def export_supertonic(folder: Path) -> None:
    torch.manual_seed(0)
    tokens, frames = {0: "batch", 2: "tokens"}, {0: "batch", 2: "frames"}
    values = {
        "text_ids": (torch.ones(1, 30, dtype=torch.long), {0: "batch", 1: "tokens"}),
        "text_mask": (torch.ones(1, 1, 30), tokens),
        "text_emb": (torch.randn(1, TEXT, 30), tokens),
        "style_ttl": (torch.randn(1, 50, TEXT), {0: "batch"}),
        "latent_mask": (torch.ones(1, 1, 40), frames),
        **dict.fromkeys(("latent", "noisy_latent"), (torch.randn(1, LATENT, 40), frames)),
        **{name: (torch.ones(1), {0: "batch"}) for name in ("current_step", "total_step")},
    }
    masks_and_steps = ["latent_mask", "text_mask", "current_step", "total_step"]
    models = {
        "duration_predictor": (DurationPredictor(), ["text_ids", "text_mask"]),
        "text_encoder": (TextEncoder(), ["text_ids", "style_ttl", "text_mask"]),
        "vector_estimator": (
            VectorEstimator(),
            ["noisy_latent", "text_emb", "style_ttl", *masks_and_steps],
        ),
        "vocoder": (Vocoder(), ["latent"]),
    }
    for name, (model, inputs) in models.items():
        torch.onnx.export(
            model.eval(),
            tuple(values[one][0] for one in inputs),
            folder / f"{name}.onnx",
            input_names=inputs,
            output_names=["result"],
            dynamic_axes={one: values[one][1] for one in inputs},
            opset_version=19,
            dynamo=False,
        )
