"""Functions of one element."""

import math

from allo_like.frontend.conversions import truth
from allo_like.frontend.layers.builder import Builder
from allo_like.frontend.values import Scalar
from allo_like.ir.ops import Op

#: `erf(x)` is `tanh(x * p(x * x))` within 1e-7 of its value. This is p, highest power first: a minimax fit.
_ERF = (1.41893924e-7, -5.66902911e-6, 8.76398572e-5, -6.1978949e-4, -1.9182709e-4, 0.102769055, 1.12837927)


def relu(b: Builder, x: Scalar) -> Scalar:
    return b.apply(Op.MAX, x, 0)


def leaky_relu(b: Builder, x: Scalar, slope: Scalar) -> Scalar:
    return b.choose(truth(b.apply(Op.LT, x, 0), b.span), b.apply(Op.MUL, x, slope), x)


def clip(b: Builder, x: Scalar, low: Scalar | None = None, high: Scalar | None = None) -> Scalar:
    x = x if low is None else b.apply(Op.MAX, x, low)
    return x if high is None else b.apply(Op.MIN, x, high)


def sigmoid(b: Builder, x: Scalar) -> Scalar:
    return b.apply(Op.DIV, 1.0, _one_plus_decay(b, x))


def silu(b: Builder, x: Scalar) -> Scalar:
    return b.apply(Op.DIV, b.real(x), _one_plus_decay(b, x))


def _one_plus_decay(b: Builder, x: Scalar) -> Scalar:
    return b.apply(Op.ADD, 1.0, b.apply(Op.EXP, b.apply(Op.NEG, b.real(x))))


def erf(b: Builder, x: Scalar) -> Scalar:
    return _erf(b, b.real(x), 1.0)


def _erf(b: Builder, x: Scalar, scale: float) -> Scalar:
    """Of `x * scale`. The scale goes into the coefficients, where it costs no multiplier."""
    first, *rest = (c * scale ** (2 * (len(_ERF) - n) - 1) for n, c in enumerate(_ERF))
    square = b.apply(Op.MUL, x, x)
    total: Scalar = first
    for coefficient in rest:
        total = b.apply(Op.ADD, b.apply(Op.MUL, total, square), coefficient)
    return b.apply(Op.TANH, b.apply(Op.MUL, x, total))


def gelu(b: Builder, x: Scalar) -> Scalar:
    x = b.real(x)
    return _gated(b, x, _erf(b, x, math.sqrt(0.5)))


def gelu_tanh(b: Builder, x: Scalar) -> Scalar:
    x = b.real(x)
    cubic = b.apply(Op.ADD, x, b.apply(Op.MUL, 0.044715, b.apply(Op.POW, x, 3)))
    return _gated(b, x, b.apply(Op.TANH, b.apply(Op.MUL, math.sqrt(2 / math.pi), cubic)))


def _gated(b: Builder, x: Scalar, gate: Scalar) -> Scalar:
    return b.apply(Op.MUL, b.apply(Op.MUL, 0.5, x), b.apply(Op.ADD, 1.0, gate))
