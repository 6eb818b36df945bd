"""What the networks share: importing one by either route, and checking it against PyTorch."""

import tempfile
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer

import allo_like as allo

from ..command import Target, chosen, run

#: The error allowed, as a fraction of the largest result.
FLOAT_TOLERANCE, INT8_TOLERANCE = 1e-5, 5e-2
#: Budgets of DSPs are for this device.
DEVICE = "u280"


class Route(StrEnum):
    PYTORCH = "pytorch"
    ONNX = "onnx"

    def read(self, model: Any, inputs: Any, **options: Any) -> Any:
        if self is Route.PYTORCH:
            return allo.frontend.read_pytorch(model, [inputs], **options)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            torch.onnx.export(model, (inputs,), path, verbose=False)
            return allo.frontend.read_onnx(path, **options)


def build(network: Any, target: Target, dsp: int | None = None) -> Any:
    if target is Target.CPU:
        return network.build()
    name, mode = ("vitis_hls", "csim") if target is Target.CSIM else ("verilog", None)
    return network.build(name, mode, configs={"device": DEVICE}, dsp=dsp)


def check(module: Any, model: Any, inputs: Any, tolerance: float = FLOAT_TOLERANCE) -> None:
    got, expected = module(inputs.numpy()), model(inputs).detach().numpy()
    error = np.abs(got - expected).max() / np.abs(expected).max()
    if not error <= tolerance:
        raise allo.SimulationError(f"the network differs from PyTorch by {error:.2g} of its largest result")


def main(sizes: Mapping[str, tuple[int, ...]], example: Callable[..., tuple[Any, Any]]) -> None:
    def command(
        size: Annotated[str, typer.Option(help=f"A preset: {', '.join(sizes)}.")] = "small",
        target: Annotated[Target, typer.Option(help="Where the network runs.")] = Target.CPU,
        via: Annotated[Route, typer.Option(help="The importer.")] = Route.PYTORCH,
        int8: Annotated[bool, typer.Option(help="Quantise it, with its inputs as the samples.")] = False,
        dsp: Annotated[int | None, typer.Option(min=0, help=f"The budget, in DSPs of a {DEVICE}.")] = None,
    ) -> None:
        """Import the network with random weights, run it and compare it with PyTorch."""
        preset = chosen(sizes, size, "--size")
        torch.manual_seed(0)
        model, inputs = example(*preset)
        module = build(via.read(model.eval(), inputs, calibration=inputs if int8 else None), target, dsp)
        check(module, model, inputs, INT8_TOLERANCE if int8 else FLOAT_TOLERANCE)
        if target is Target.VERILOG:
            print(module.report)
        print(f"PASS: the network at {preset} on {target} matches PyTorch")

    run(command)
