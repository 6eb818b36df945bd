"""Imported networks: how busy their multipliers are, and how long the tools take on a large one.

These need the extra `dev-torch`, and ResNet-18 its weights from Hugging Face.
"""

from typing import Any

import numpy as np

import allo_like as allo
from benchmarks.bench import Bench, Row, print_table

_U280 = {"device": "u280"}
_BUDGETS = (32, 64, 128)


def digits(_: Bench) -> None:
    import torch

    from allo_like.designs.networks.digits import trained

    torch.set_num_threads(1)
    data = trained()
    count = len(data.images)
    network = data.quantized(count)
    expected = network.build()(data.images)

    def row(dsp: int) -> Row:
        hw: Any = network.build("verilog", configs=_U280, dsp=dsp)
        np.testing.assert_array_equal(hw(data.images), expected)
        rate = sum(layer.multiply_adds for layer in hw.layers) / hw.cycles
        area = hw.synthesize()
        return [
            dsp,
            hw.cycles / count,
            rate,
            f"{rate / (2 * dsp):.1%}",
            area.dsp,
            area.lut,
            area.ff,
            area.bram,
        ]

    exact, rounded = data.accuracy(data.float_logits()), data.accuracy(expected)
    print(f"Right: {exact:.2%} in float32, {rounded:.2%} in int8.\n")
    print_table(
        ["Budget", "Cycles an image", "Multiply-adds a cycle", "Busy", "DSP", "LUT", "FF", "BRAM"],
        map(row, _BUDGETS),
    )


def resnet(bench: Bench) -> None:
    import torch

    from benchmarks.resnet import resnet18

    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = resnet18().requires_grad_(False)

    def row(side: int) -> Row:
        image = torch.randn(1, 3, side, side)

        def build(**options: Any) -> Any:
            return allo.frontend.from_pytorch(model, [image], weights_as_args=True, **options)

        project = bench.scratch / f"resnet_{side}"
        to_hls = bench.median(lambda: build(target="vitis_hls", mode="csyn", project=project, dsp=1000))
        modules: list[Any] = []
        to_cpu = bench.median(lambda: modules.append(build()))
        calls = [lambda: modules[0](image.numpy()), lambda: model(image).numpy()]
        error = np.abs(calls[0]() - calls[1]()).max()
        return [f"{side}x{side}", to_hls, to_cpu, *map(bench.median, calls), f"{error:.1e}"]

    header = ["Image", "To an HLS project", "To a CPU module", "A call", "PyTorch's call", "Greatest error"]
    print_table(header, map(row, (64, 224)))
