import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.scalars import Float
from allo_like.ir.symbols import Lifetime
from allo_like.ir.types import Fixed, Int, float16, float32, int8
from allo_like.ir.visit import declared_in
from tests.networks.support import Model, residual_cnn

read = allo.frontend.read_onnx


def arrays(network):
    return {buffer.name: buffer for buffer in declared_in(network.schedule().design.top.body)}


def error(network, m, y):
    expected = m.reference(y)
    return np.abs(network.build()(m.inputs()) - expected).max() / np.abs(expected).max()


def test_a_name_comes_before_a_kind_and_that_before_the_default():
    m, y = residual_cnn(2)
    Q, W, B = Fixed(16, 10), Fixed(10, 8), Fixed(14, 11)
    formats = {
        "default": Q,
        "conv2d": [Q, W, Q],
        "block": [Q, B, Q],
        "block_second": float16,
        "outputs": float32,
    }
    network = read(m.proto(y), op_dtypes=formats)
    weights = [
        b.dtype for b in arrays(network).values() if b.lifetime is Lifetime.CONSTANT and len(b.shape) > 1
    ]
    assert weights == [W, B, float16, Q]
    top = network.schedule().design.top
    assert (top.params[0].dtype, top.results[0].dtype) == (Q, float32)
    assert 0 < error(network, m, y) < 0.02


@pytest.mark.parametrize("form", ["none", "tanh"])
def test_the_kind_gelu_has_both_forms(form):
    m = Model(3)
    module = allo.frontend.from_onnx(m.proto(m.Gelu(m.x, approximate=form)), op_dtypes={"gelu": Fixed(6, 2)})
    assert module(np.float32([-1, 1, 2])).tolist() == [-0.25, 0.75, 2]


def test_fixed_point_sums_are_exact_and_results_round_and_saturate():
    m = Model(3, 8)
    y = m.MatMul(m.x, np.full((8, 1), 0.25, np.float32))
    x = np.array([[0.25] * 7 + [0], [7] * 8, [7] * 5 + [-8] * 3])
    assert allo.frontend.from_onnx(m.proto(y), op_dtypes={"default": Fixed(6, 2)})(x).ravel().tolist() == [
        0.5,
        7.75,
        2.75,
    ]


@pytest.mark.parametrize("dtype, least, most", [(int8, 1e-4, 0.03), (Int(4), 0.03, 0.5), (Int(14), 0, 5e-4)])
def test_calibration_leaves_floats_only_at_the_edges(dtype, least, most):
    m, y = residual_cnn(2)
    samples = [m.inputs(), m.inputs()[:1] / 2]
    network = read(m.proto(y), calibration=samples, op_dtypes={"default": dtype})
    assert least < error(network, m, y) < most
    floats = [name for name, buffer in arrays(network).items() if isinstance(buffer.dtype, Float)]
    assert floats == ["head_scale", "head_offset"]


def test_a_layer_can_stay_in_float_and_integer_weights_can_be_arguments():
    m, y = residual_cnn(2)
    mixed = read(m.proto(y), calibration=m.inputs(), op_dtypes={"head": float32})
    assert arrays(mixed)["head_sum"].dtype == float32 and error(mixed, m, y) < 0.03
    module = allo.frontend.from_onnx(m.proto(y), calibration=m.inputs(), weights_as_args=True)
    assert [param.dtype for param in module.function.params] == [float32, *[int8] * 4]
    np.testing.assert_array_equal(
        module(m.inputs()), read(m.proto(y), calibration=m.inputs()).build()(m.inputs())
    )


def test_branches_are_joined_in_integers():
    m = Model(2, 2, 4, 4)
    joined = m.Concat(m.Relu(m.conv(m.x, 2, 3)), m.Relu(m.conv(m.x, 2, 2, size=1)), axis=1)
    y = m.conv(m.GlobalAveragePool(joined), 5, 3, size=1, name="head")
    network = read(m.proto(y), calibration=m.inputs())
    assert [name for name, b in arrays(network).items() if isinstance(b.dtype, Float)] == [
        "head_scale",
        "head_offset",
    ]
    assert error(network, m, y) < 0.02


def test_a_qdq_model_runs_in_integers_within_a_step_of_onnx():
    m = Model(2, 3, 6, 6)

    def requantized(x, scale, zero):
        grid = np.float32(scale), zero
        return m.DequantizeLinear(m.QuantizeLinear(x, *grid), *grid)

    def layer(x, scale):
        scales = m.rng.uniform(0.001, 0.003, 3).astype(np.float32)
        weights = m.DequantizeLinear(m.rng.integers(-127, 128, (3, 3, 3, 3), np.int8), scales, axis=0)
        bias = m.DequantizeLinear(m.rng.integers(-999, 999, 3, np.int32), scales * np.float32(scale), axis=0)
        return m.Conv(x, weights, bias, pads=[1] * 4)

    x = requantized(m.x, 0.03, np.uint8(120))
    y = requantized(m.Relu(layer(x, 0.03)), 0.011, np.int8(-128))
    y = m.Add(x, layer(y, 0.011))
    y = requantized(m.MaxPool(requantized(y, 0.04, np.int8(3)), kernel_shape=[2, 2]), 0.04, np.int8(3))
    network = read(m.proto(y))
    assert not any(isinstance(buffer.dtype, Float) for buffer in arrays(network).values())
    results = network.build()(m.inputs())
    steps = np.rint(np.abs(results - m.reference(y)) / 0.04)
    assert steps.max() <= 1 and steps.mean() < 0.02
    np.testing.assert_array_equal(network.pipeline().build()(m.inputs()), results)


@pytest.mark.parametrize("scale", [np.float32(-0.03), np.float32([0.03, -0.007, -0.07])], ids=str)
def test_a_scale_may_be_negative(scale):
    m = Model(4, 3)

    def requantized(x, scale):
        grid = scale, np.full(scale.shape, 3, np.int8)
        return m.DequantizeLinear(m.QuantizeLinear(x, *grid), *grid)

    from_floats = requantized(m.x, scale)
    from_integers = requantized(m.Relu(requantized(m.x, np.float32(0.0513))), scale)
    for y in (from_floats, from_integers):
        np.testing.assert_array_equal(read(m.proto(y)).build()(m.inputs()), m.reference(y))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"op_dtypes": {"haed": int8}}, "(?s)names 'haed'.*head"),
        ({"op_dtypes": {"default": "int8"}}, "give a type of 2 to 64 bits"),
        ({"op_dtypes": {"head": [int8, int8]}}, "or three"),
        ({"op_dtypes": int8}, "op_dtypes is a dict"),
        ({"op_dtypes": {"default": int8}}, "(?s)is not whole numbers.*calibration="),
        ({"calibration": np.ones((4, 2, 6))}, r"\[any, 2, 6, 6\]"),
        ({"calibration": np.full((1, 2, 6, 6), np.nan)}, "infinite or NaN"),
        ({"calibration": np.ones((1, 2, 6, 6)), "op_dtypes": {"inputs": int8}}, "would know their scale"),
        (
            {"calibration": np.ones((1, 2, 6, 6)), "op_dtypes": {"default": float16}},
            "no layer has an integer",
        ),
        ({"shapes": {"batch": 2}}, "`shapes` names 'batch'"),
        ({"shapes": {"x": [3, 2, 6, 6]}}, "cannot have"),
    ],
)
def test_bad_options_are_refused(options, message):
    m, y = residual_cnn(1)
    with pytest.raises(allo.ConfigError, match=message):
        read(m.proto(y), **options)
