"""A classifier of small grey images, with one residual block."""

from typing import Any

import torch
from torch import nn

from .model import main

#: The batch, the side of an image, and the channels. The medium one fits scikit-learn's digits.
SIZES = {"small": (2, 4, 2), "medium": (360, 8, 8)}
CLASSES = 10


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(channels, channels, 3, padding=1, bias=False) for _ in range(2))
        self.norm1, self.norm2 = (nn.BatchNorm2d(channels) for _ in range(2))

    def forward(self, x: Any) -> Any:
        y = torch.relu(self.norm1(self.conv1(x)))
        return torch.relu(x + self.norm2(self.conv2(y)))


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, side: int, channels: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, channels, 3, padding=1)
        self.block = Residual(channels)
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Linear(channels * (side // 2) ** 2, CLASSES)

    def forward(self, images: Any) -> Any:
        return self.head(self.pool(self.block(torch.relu(self.stem(images)))).flatten(1))


def example(batch: int, side: int, channels: int) -> tuple[Any, Any]:
    model, images = Classifier(side, channels), torch.rand(batch, 1, side, side)
    # A pass in training mode gives the batch norms statistics that matter.
    model(images)
    return model, images


if __name__ == "__main__":
    main(SIZES, example)
