"""Models that use what the importer takes."""

import math

import torch
from torch import nn
from torch.nn import functional as F

torch.set_num_threads(1)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear1, self.linear2 = nn.Linear(4, 6), nn.Linear(6, 3)

    def forward(self, x):
        return self.linear2(F.relu(self.linear1(x)))


class Operations(nn.Module):
    def inputs(self):
        return torch.randn(2, 3, 4), torch.randn(4, 4), torch.tensor([[3, 0], [1, 1]])

    def forward(self, x, w, ids):
        y = x.clone()
        y[:, 1] = 2
        y[..., 1:3] += x[..., :2]
        a, b = x.chunk(2, -1)
        return (
            (x + 1) * (2 - x) / (x * x + w[0].abs() + 1) - x[:, -1:, ::2].sum(),
            torch.matmul(x, w) + F.linear(x, w, w[1]) + torch.einsum("bij,jk->bik", x, w),
            F.softmax(x, dim=1) + F.log_softmax(x, dim=-1) + F.dropout(x, 0.5, self.training),
            F.relu(x)
            + F.gelu(x)
            + F.gelu(x, approximate="tanh")
            + F.silu(x)
            + F.hardswish(x)
            + F.relu6(x * 9),
            F.leaky_relu(x, 0.2) + F.rms_norm(x, [4]) + x.clamp(min=0.1) + x.sigmoid() + (x**2 + 1).rsqrt(),
            torch.tril(w) + torch.ones(4, 4).tril(-1) + torch.zeros(4) + w.t().triu(1) + torch.ones_like(w),
            torch.cat([x, y, x[:, :1]], dim=1).view(2, -1).reshape(7, 8).repeat(2, 1, 2),
            x.permute(2, 0, 1).transpose(1, 2).contiguous().flatten(1).flip(0),
            torch.stack([a, b]).mean((0, 2)) + a.amax(1) + b.max(1).values + a.var(1),
            x.masked_fill(x > 0.5, -1.0) + torch.where((x < 0) & ~(y > 1), x, y) + torch.maximum(x, y),
            F.embedding(ids, w) + w[ids] + (ids / 2)[..., None],
            F.pad(x, (1, 0, 0, 2), value=3.0),
        )


class Modules(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            nn.BatchNorm2d(2), nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True),
            nn.MaxPool2d(2, 1), nn.AvgPool2d(2), nn.Flatten(2), nn.BatchNorm1d(4), nn.Flatten(),
        )  # fmt: skip
        self.flat = nn.Sequential(
            nn.Linear(16, 6), nn.BatchNorm1d(6, affine=False), nn.GELU(), nn.Dropout(), nn.LayerNorm(6)
        )
        for parameter in self.parameters():
            nn.init.normal_(parameter, 0.2, 0.5)
        self(*self.inputs())

    def inputs(self):
        return [torch.randn(3, 2, 9, 9)]

    def forward(self, x):
        return self.flat(self.image(x))


class Windows(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2),
                nn.Conv2d(4, 4, 3, padding="same", dilation=2, groups=4, bias=False),
                nn.Conv3d(2, 3, 2),
                nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 5, 3), nn.MaxPool1d(2), nn.PReLU(2)),
                nn.MaxPool2d(3, 2, 1, ceil_mode=True),
                nn.AvgPool2d(3, 2, 1, ceil_mode=True),
                nn.AvgPool2d(3, 2, 1, count_include_pad=False),
                nn.AdaptiveAvgPool2d((3, 1)),
            ]
        )

    def inputs(self):
        return [torch.randn(2, 4, 6, 5) - 1]

    def forward(self, x):
        return tuple(layer(x) for layer in self.layers)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)

    def inputs(self):
        return torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False, False, False]])

    def forward(self, x, padding):
        return self.layer(x, src_key_padding_mask=padding)


class KVCache(nn.Module):
    def __init__(self, in_place):
        super().__init__()
        self.in_place = in_place

    def forward(self, new, cache, position):
        cache = cache if self.in_place else cache.clone()
        cache[:, :, position] = new[:, :, 0]
        return cache


class CoreAttention(nn.Module):
    def __init__(self, scaled):
        super().__init__()
        self.scaled = scaled

    def forward(self, q, k, v, position):
        scores = (
            q @ k[:, :, : position + 1].transpose(-1, -2) / (math.sqrt(q.shape[-1]) if self.scaled else 1)
        )
        return scores.softmax(-1) @ v[:, :, : position + 1]


class SliceClsToken(nn.Module):
    def forward(self, x):
        return x[:, 0]


class Decoder(nn.Module):
    def __init__(self, in_place, scaled):
        super().__init__()
        self.cache, self.attention, self.first = KVCache(in_place), CoreAttention(scaled), SliceClsToken()

    def forward(self, x, caches, position):
        keys, values = self.cache(x, caches[0], position), self.cache(x * 2, caches[1], position)
        return self.first(self.attention(x, keys, values, position)), keys
