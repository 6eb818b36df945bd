"""The operators of a network's graph, each with the layer that defines it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from allo_like.frontend.conversions import truth
from allo_like.frontend.layers import activations, products, reductions, shapes, windows
from allo_like.frontend.layers.builder import Builder
from allo_like.frontend.values import Array, Scalar
from allo_like.ir.ops import Op


class Family(Enum):
    #: Each element of the result comes from one of each operand.
    MAP = auto()
    #: It only moves the elements of its first operand.
    VIEW = auto()
    #: It reads each element once.
    SWEEP = auto()
    #: It multiplies its first operand by its second, and adds up the products.
    PRODUCT = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Operator:
    #: Takes a builder, the operands and the node's options.
    layer: Callable[..., Array]
    family: Family


def _map(rule: Callable[..., Scalar]) -> Operator:
    def layer(b: Builder, *operands: Array | None) -> Array:
        return b.combined(partial(rule, b), *operands)

    return Operator(layer, Family.MAP)


def _applied(op: Op) -> Operator:
    return _map(lambda b, *values: b.apply(op, *values))


def _along(op: Op) -> Operator:
    return Operator(partial(reductions.reduce, op=op), Family.SWEEP)


def _same(b: Builder, x: Array, **_: object) -> Array:
    return x


def _batch_norm(b: Builder, x: Array, *statistics: Array, eps: float) -> Array:
    gamma, beta, mean, variance = statistics
    return reductions.batch_norm(b, x, gamma, beta, mean, variance, eps)


_SCALAR = {
    "add": Op.ADD, "sub": Op.SUB, "mul": Op.MUL, "div": Op.DIV, "pow": Op.POW, "neg": Op.NEG, "abs": Op.ABS,
    "min": Op.MIN, "max": Op.MAX, "sqrt": Op.SQRT, "exp": Op.EXP, "log": Op.LOG, "sin": Op.SIN, "cos": Op.COS,
    "tanh": Op.TANH, "lt": Op.LT, "le": Op.LE, "gt": Op.GT, "ge": Op.GE, "eq": Op.EQ, "ne": Op.NE,
    "and": Op.AND, "or": Op.OR,
}  # fmt: skip
_ACTIVATIONS: Sequence[Callable[..., Scalar]] = [
    activations.clip, activations.erf, activations.gelu, activations.gelu_tanh, activations.leaky_relu,
    activations.relu, activations.sigmoid, activations.silu,
]  # fmt: skip
_VIEWS: Sequence[Callable[..., Array]] = [
    shapes.expand, shapes.gather, shapes.reshape, shapes.sliced, shapes.tile, shapes.transpose,
]  # fmt: skip

OPERATORS = {
    **{name: _applied(op) for name, op in _SCALAR.items()},
    **{rule.__name__: _map(rule) for rule in _ACTIVATIONS},
    **{layer.__name__: Operator(layer, Family.VIEW) for layer in _VIEWS},
    "where": _map(lambda b, condition, yes, no: b.choose(truth(condition, b.span), yes, no)),
    # The type of the result does the work of the first, and `scaled.py` that of the other two.
    "cast": Operator(_same, Family.MAP),
    "quantize": Operator(_same, Family.MAP),
    "dequantize": Operator(_same, Family.OTHER),
    "batch_norm": Operator(_batch_norm, Family.MAP),
    "tril": Operator(shapes.triangle, Family.MAP),
    "pad": Operator(shapes.pad, Family.OTHER),
    "concat": Operator(shapes.concat, Family.OTHER),
    "sum": _along(Op.ADD),
    "amax": _along(Op.MAX),
    "amin": _along(Op.MIN),
    "mean": Operator(reductions.mean, Family.SWEEP),
    "conv": Operator(windows.conv, Family.PRODUCT),
    "linear": Operator(products.linear, Family.PRODUCT),
    "matmul": Operator(products.matmul, Family.PRODUCT),
    "attention": Operator(products.attention, Family.OTHER),
    "avg_pool": Operator(windows.average_pool, Family.OTHER),
    "max_pool": Operator(partial(windows.pool, op=Op.MAX), Family.OTHER),
    "layer_norm": Operator(reductions.layer_norm, Family.OTHER),
    "log_softmax": Operator(reductions.log_softmax, Family.OTHER),
    "softmax": Operator(reductions.softmax, Family.OTHER),
}
