import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.stmt import Declare
from allo_like.ir.symbols import Stream
from allo_like.ir.types import Fixed
from tests.networks.support import Model, random_network, residual_cnn

U280 = {"device": "u280"}


def read(seed, batch):
    """A random network in one of the formats, its inputs, and the error that the format allows."""
    m, y = random_network(seed, batch)
    x = m.inputs()
    options, tolerance = [
        ({}, 1e-5),
        ({"calibration": x}, 0.1),
        ({"op_dtypes": {"default": Fixed(18, 10)}}, 0.02),
        ({"calibration": x, "weights_as_args": True}, 0.1),
        ({"weights_as_args": True}, 1e-5),
    ][seed % 5]
    network, expected = allo.frontend.read_onnx(m.proto(y), **options), m.reference(y)
    results = network.build()(x)
    np.testing.assert_allclose(results, expected, atol=tolerance * np.abs(expected).max())
    return network.pipeline([50, 64, 150][seed % 3], "u280"), x, results


def sweep(quick, all):
    return [seed if seed < quick else pytest.param(seed, marks=pytest.mark.sweep) for seed in range(all)]


@pytest.mark.parametrize("seed", sweep(5, 200))
def test_a_random_pipeline_has_the_same_bits_and_does_not_deadlock(seed):
    s, x, results = read(seed, 3)
    np.testing.assert_array_equal(s.build("simulator")(x), results)


@pytest.mark.parametrize("seed", sweep(0, 40))
def test_a_random_pipeline_in_verilog(seed):
    s, x, results = read(seed, 3)
    hw = s.build("verilog", configs=U280)
    np.testing.assert_array_equal(hw(x), results)
    assert hw.report.estimated_dsp <= sum(layer.dsp for layer in s.layers)


def test_a_quantised_cnn_streams_at_the_pace_of_its_slowest_layer():
    m, y = residual_cnn(40)
    x = m.inputs()
    network = allo.frontend.read_onnx(m.proto(y), calibration=x)
    hw = network.build("verilog", configs=U280, dsp=40)
    np.testing.assert_array_equal(hw(x), network.build()(x))
    slowest = max(layer.cycles for layer in hw.layers)
    assert slowest < hw.cycles < slowest * (1 + 2 / 40)
    assert hw.report.estimated_dsp <= sum(layer.dsp for layer in hw.layers) <= 40
    assert sum(layer.multiply_adds for layer in hw.layers) / hw.cycles > 0.6 * 2 * 40
    assert [layer.name for layer in hw.layers if layer.multipliers] == [
        "stem",
        "block.first",
        "block.second",
        "head",
    ]


def test_float_sums_take_turns_and_lanes_need_not_divide_the_channels():
    m = Model(24, 6)
    y = m.linear(m.Relu(m.linear(m.x, 6, 11)), 11, 3)
    s = allo.frontend.read_onnx(m.proto(y)).pipeline(dsp=12, device="u280")
    assert [layer.multipliers for layer in s.layers if layer.multipliers] == [4, 2]
    report = allo.cosim(s, m.inputs(), targets=["verilog", "vitis_hls"], configs=U280)
    assert report.cycles < 1.4 * max(layer.cycles for layer in s.layers)


def test_two_products_share_a_dsp_where_it_is_wide_enough():
    m = Model(4, 2)
    weights = np.array([[-128, -128, 127, 127, -1], [-128, 127, -128, 127, 0]], np.int8)
    grid = np.float32(1), np.uint8(0)
    y = m.MatMul(
        m.DequantizeLinear(m.QuantizeLinear(m.x, *grid), *grid), m.DequantizeLinear(weights, grid[0])
    )
    y = m.Neg(y)
    network, x = allo.frontend.read_onnx(m.proto(y)), np.array([[255, 0], [0, 255], [255, 255], [1, 128]])
    for device, dsp in (("u280", 6), ("ecp5-85f", 10)):
        s = network.pipeline(60, device)
        assert [(layer.multipliers, layer.dsp) for layer in s.layers if layer.multipliers] == [(10, dsp)]
        np.testing.assert_array_equal(s.build()(x), -x @ weights)


def storage(batch, side):
    m, y = residual_cnn(batch, side)
    s = allo.frontend.read_onnx(m.proto(y)).pipeline(device="u280")
    arrays = [stmt.buffer for stmt in s.design.top.body if isinstance(stmt, Declare)]
    assert all(isinstance(array, Stream) for array in arrays)
    lines = next(layer.buffer_bits for layer in s.layers if layer.name == "block.first")
    return lines, sum(stream.depth * stream.dtype.bits for stream in arrays)


def test_buffers_hold_lines_and_not_images():
    side, pixel = 40, 4 * 32
    lines, fifos = storage(2, side)
    assert 2 * side * pixel < lines < 4 * side * pixel
    assert 2 * side * pixel < fifos < 8 * side * pixel
    assert storage(6, side) == pytest.approx((lines, fifos), rel=0.1)


def test_the_fifo_beside_a_residual_block_is_needed():
    m, y = residual_cnn(2)
    s = allo.frontend.read_onnx(m.proto(y)).pipeline()
    streams = [stmt.buffer for stmt in s.design.top.body if isinstance(stmt, Declare)]
    skip = max(streams, key=lambda stream: stream.depth)
    s.fifo_depth(skip.name, skip.depth // 4)
    with pytest.raises(allo.DeadlockError):
        s.build("simulator")(m.inputs())


def test_budgets():
    m, y = residual_cnn(1)
    network = allo.frontend.read_onnx(m.proto(y))
    cycles = [max(layer.cycles for layer in network.pipeline(dsp, "u280").layers) for dsp in (8, 14, 26)]
    assert cycles == sorted(set(cycles), reverse=True)
    with pytest.raises(allo.ScheduleError, match="the smallest budget that fits is dsp=8"):
        network.pipeline(7, "u280")
    with pytest.raises(allo.ConfigError, match="dsp is a count"):
        network.pipeline(-1)


def test_a_network_that_the_default_budget_cannot_hold_says_what_it_takes():
    m = Model(1, 2)
    y = m.x
    for _ in range(17):
        y = m.linear(y, 2, 2)
    with pytest.warns(UserWarning, match="takes 68 DSPs of ecp5-85f"):
        allo.frontend.read_onnx(m.proto(y)).pipeline()


def test_the_report_shows_the_layers():
    m, y = residual_cnn(1)
    hw = allo.frontend.from_onnx(m.proto(y), target="verilog")
    assert "block.second" in hw.report.html()
