"""A transformer's decoder block: causal self-attention and a feed-forward layer, each after a layer norm."""

from typing import Any

import torch
from torch import nn

from .model import main

#: The batch, the tokens, their width, and the heads.
SIZES = {"small": (2, 4, 6, 2), "medium": (4, 32, 48, 4)}


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, tokens: Any) -> Any:
        normal = self.norm1(tokens)
        q, k, v = (
            layer(normal).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        tokens = tokens + self.output(mixed.transpose(1, 2).flatten(2))
        return tokens + self.down(nn.functional.gelu(self.up(self.norm2(tokens))))


def example(batch: int, length: int, width: int, heads: int) -> tuple[Any, Any]:
    return Block(width, heads), torch.randn(batch, length, width)


if __name__ == "__main__":
    main(SIZES, example)
