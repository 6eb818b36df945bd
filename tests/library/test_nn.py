import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, float32, int8, int32
from allo_like.library import nn

F = float32


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attention(scale):
    def reference(Q, K, V):
        heads = zip(*(np.split(x, 2, axis=1) for x in (Q, K, V)), strict=True)
        return np.hstack([softmax(q @ k.T * scale) @ v for q, k, v in heads])

    return reference


def rope(X, cos, sin):
    a, b = np.moveaxis(X.reshape(3, 2, 2, 2), 2, 0)
    c, s = cos[:, None], sin[:, None]
    return np.stack([a * c - b * s, a * s + b * c], 2).reshape(3, 8)


def windows(x, size, stride, padding, outside=0):
    padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)], constant_values=outside)
    return np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))[:, :, :: stride[0], :: stride[1]]


def conv(x, kernel, bias):
    return np.einsum("nchwij,fcij->nfhw", windows(x, (3, 2), (2, 1), (1, 0)), kernel) + bias[:, None, None]


def batchnorm(X, gamma, beta, eps, mean, var):
    return np.moveaxis((np.moveaxis(X, 1, -1) - mean) / np.sqrt(var + eps) * gamma + beta, -1, 1)


def layer_norm(X, gamma, beta):
    return (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5) * gamma + beta


CASES = {
    "linear2d": ([F, F, F, 2, 3, 4], lambda X, W, b: X @ W.T + b),
    "linear3d": ([F, F, F, 2, 3, 4, 5], lambda X, W, b: X @ W.T + b),
    "relu2d": ([F, 2, 3], lambda X: np.maximum(X, 0)),
    "relu3d": ([F, 2, 3, 2], lambda X: np.maximum(X, 0)),
    "relu4d": ([F, 1, 2, 3, 2], lambda X: np.maximum(X, 0)),
    "GeLU": ([F, 2, 3], lambda X: 0.5 * X * (1 + np.tanh(0.7978845608 * (X + 0.044715 * X**3)))),
    "softmax": ([F, 3], softmax),
    "log_softmax": ([F, 2, 3], lambda X: np.log(softmax(X))),
    "layer_norm": ([F, 2, 5], layer_norm),
    "residual_add": ([F, 2, 3], np.add),
    "modulate_fused": ([F, 2, 3], lambda X, scale, shift: X * (1 + scale) + shift),
    "attention": ([F, 2, 3, 8], attention(0.5)),
    "scaled_dot_product_attention": ([F, 2, 3, 8, 2, 2], attention(1)),
    "RoPE": ([F, 2, 3, 8], rope),
    "conv2d": ([F, 2, 2, 3, 5, 4, 3, 2, 3, 3, 2, 1, 1, 0], conv),
    "maxpool2d": (
        [F, 1, 2, 5, 5, 2, 3, 3, 2, 1],
        lambda x: windows(x, (2, 2), (2, 2), (1, 1), -np.inf).max((4, 5)),
    ),
    "avgpool2d": ([F, 1, 2, 5, 5, 2, 3, 3, 2, 1], lambda x: windows(x, (2, 2), (2, 2), (1, 1)).mean((4, 5))),
    "batchnorm2d": ([F, 2, 3, 2, 2], batchnorm),
    "batchnorm1d_2d": ([F, 2, 3], batchnorm),
    "batchnorm1d_3d": ([F, 2, 3, 4], batchnorm),
    "repeat_batch3d": ([F, 2, 3, 2, 3], lambda X: np.tile(X, (3, 1, 1))),
    "concat": ([F, 2, 1, 3, 2], lambda a, b: np.concatenate([a, b], 1)),
}
SCHEDULES = {"GeLU": "schedule_gelu", "layer_norm": "schedule_layernorm"}
UNSCHEDULED = {"attention", "scaled_dot_product_attention", "RoPE", "residual_add"}


@pytest.mark.parametrize("name", CASES)
def test_a_layer_matches_numpy_under_its_stock_schedule(name):
    instantiate, reference = CASES[name]
    s = allo.customize(getattr(nn, name), instantiate=instantiate)
    if name not in UNSCHEDULED:
        assert getattr(nn, SCHEDULES.get(name, f"schedule_{name}"))(s) is s
        assert {step.primitive for step in s.steps} == {"pipeline"}
    rng = np.random.default_rng(0)
    args = [
        0.01
        if p.name == "eps"
        else rng.uniform(0.1 if p.name == "var" else -3, 1, p.shape).astype(np.float32)
        for p in s.design.top.params
    ]
    np.testing.assert_allclose(s.build()(*args), reference(*args), rtol=1e-4, atol=1e-5)


def test_a_linear_layer_sums_in_its_output_type():
    module = allo.customize(nn.linear2d, instantiate=[int8, int8, int32, 1, 1, 4]).build()
    assert module([[127] * 4], [[-128] * 4], [5]).tolist() == [[5 - 4 * 127 * 128]]


def test_a_fixed_point_average_is_floored():
    module = allo.customize(nn.avgpool2d, instantiate=[Fixed(8, 2), 1, 3, 3, 3, 3, 1, 1, 1, 0]).build()
    x = np.stack([np.full((3, 3), -32), np.full((3, 3), 31.75), -np.eye(3)])[None]
    assert module(x).ravel().tolist() == [-32, 31.75, -0.5]


def test_calls_take_their_stock_schedules_on_every_target():
    Q = Fixed(16, 8)

    def top(X: Q[2, 4], W: Q[3, 4], b: Q[3]) -> Q[2, 3]:
        return nn.relu2d[Q, 2, 3](nn.linear2d[Q, Q, Q, 2, 3, 4, "first"](X, W, b))

    s = allo.customize(top)
    s.compose(nn.linear2d, instantiate=[Q, Q, Q, 2, 3, 4], id="first")
    s.compose(nn.relu2d, instantiate=[Q, 2, 3])
    X, W, b = (np.random.default_rng(0).integers(-8, 8, shape) / 4 for shape in [(2, 4), (3, 4), 3])
    report = allo.cosim(s, X, W, b, targets=["llvm", "verilog"])
    assert (report.results == np.maximum(X @ W.T + b, 0)).all()


def test_output_sizes_that_the_window_does_not_give_are_refused():
    with pytest.raises(allo.KernelError, match=r"\[1, 1, 2, 2\]"):
        allo.customize(nn.maxpool2d, instantiate=[F, 1, 1, 4, 4, 2, 3, 3, 2, 0])
