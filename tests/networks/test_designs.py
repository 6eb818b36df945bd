"""The networks of designs/, against PyTorch."""

import importlib

import numpy as np
import pytest

from allo_like.designs.command import Target

# PyTorch's ONNX exporter uses names that PyTorch has deprecated.
pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::FutureWarning")]


def design(name):
    importlib.import_module("torch").set_num_threads(1)
    return importlib.import_module(f"allo_like.designs.networks.{name}")


@pytest.mark.parametrize("route", ["pytorch", "onnx"])
@pytest.mark.parametrize("name", ["mlp", "cnn", "transformer"])
def test_a_network_matches_pytorch_on_every_target(name, route):
    shared, module = design("model"), design(name)
    shared.torch.manual_seed(0)
    model, inputs = module.example(*module.SIZES["small"])
    network = shared.Route(route).read(model.eval(), inputs)
    built = {target: shared.build(network, target, dsp=64) for target in Target}
    for each in built.values():
        shared.check(each, model, inputs)
    np.testing.assert_array_equal(built[Target.VERILOG](inputs.numpy()), built[Target.CPU](inputs.numpy()))


def test_digits_in_int8_under_verilator():
    digits = design("digits").trained()
    network = digits.quantized(len(digits.images))
    hw = network.build("verilog", configs={"device": "u280"}, dsp=64)
    logits = hw(digits.images)
    np.testing.assert_array_equal(logits, network.build()(digits.images))
    exact = digits.accuracy(digits.float_logits())
    assert len(logits) == 360 and exact > 0.97 and abs(digits.accuracy(logits) - exact) <= 0.01
    # Three convolutions of 3x3 on 8x8 pixels, and the head. The cycles include filling the pipeline.
    multiply_adds = 360 * (64 * 9 * (8 + 64 + 64) + 128 * 10)
    assert sum(layer.multiply_adds for layer in hw.layers) == multiply_adds
    # Each DSP can do two of them.
    assert multiply_adds / hw.cycles >= 0.7 * 2 * 64 and hw.report.estimated_dsp <= 64
