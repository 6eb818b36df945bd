"""The CNN, trained on scikit-learn's digits, quantised to int8 and run on the whole test split in Verilog."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import allo_like as allo

from ..command import run
from ..example import Array
from .cnn import Classifier
from .model import DEVICE

_EPOCHS, _BATCH, _SAMPLES = 8, 32, 256


@dataclass(frozen=True)
class Trained:
    model: Any
    #: Some training images, to calibrate with.
    samples: Array
    #: The test split.
    images: Array
    labels: Array

    def accuracy(self, logits: Array) -> float:
        return float((logits.argmax(1) == self.labels).mean())

    def float_logits(self) -> Array:
        return np.asarray(self.model(torch.from_numpy(self.images)).detach())

    def quantized(self, batch: int) -> Any:
        return allo.frontend.read_pytorch(self.model, [self.images[:batch]], calibration=self.samples)


def trained(channels: int = 8) -> Trained:
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    seen, unseen, answers, labels = train_test_split(images, digits.target, test_size=0.2, random_state=0)
    torch.manual_seed(0)
    model = Classifier(images.shape[-1], channels)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(seen)).split(_BATCH):
            optimiser.zero_grad()
            logits = model(torch.from_numpy(seen)[batch])
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(answers)[batch]).backward()
            optimiser.step()
    return Trained(model.eval(), seen[:_SAMPLES], unseen, labels)


def command(dsp: int = 64) -> None:
    """Train, quantise and simulate."""
    digits = trained()
    count = len(digits.images)
    network = digits.quantized(count)
    hardware = network.build("verilog", configs={"device": DEVICE}, dsp=dsp)
    logits = hardware(digits.images)
    if (logits != network.build()(digits.images)).any():
        raise allo.SimulationError("the Verilog and the CPU give different logits")
    exact, rounded = digits.accuracy(digits.float_logits()), digits.accuracy(logits)
    busy = sum(layer.multiply_adds for layer in hardware.layers) / hardware.cycles
    print(f"{exact:.2%} right in float32, and {rounded:.2%} in int8")
    print(f"{hardware.cycles / count:.0f} cycles an image, and {busy:.1f} multiply-adds a cycle on dsp={dsp}")


if __name__ == "__main__":
    run(command)
