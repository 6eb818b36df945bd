"""A multilayer perceptron."""

from typing import Any

import torch
from torch import nn

from .model import main

#: The batch, and the width of each layer.
SIZES = {"small": (4, 12, 8, 6, 4), "medium": (64, 784, 128, 64, 10)}


def example(batch: int, inputs: int, first: int, second: int, classes: int) -> tuple[Any, Any]:
    layers = [
        nn.Linear(inputs, first),
        nn.ReLU(),
        nn.Linear(first, second),
        nn.ReLU(),
        nn.Linear(second, classes),
    ]
    return nn.Sequential(*layers), torch.randn(batch, inputs)


if __name__ == "__main__":
    main(SIZES, example)
