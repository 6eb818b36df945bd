"""Tensor expressions as TVM's users write them, lowered to the IR of every other kernel."""

from allo_like.te.expr import Expr, IterVar, Var, var
from allo_like.te.functions import (
    abs,
    all,
    any,
    const,
    cos,
    div,
    exp,
    floordiv,
    floormod,
    if_then_else,
    indexdiv,
    indexmod,
    log,
    log2,
    log10,
    max_value,
    min_value,
    power,
    sin,
    sqrt,
    tan,
    tanh,
    truncdiv,
    truncmod,
)
from allo_like.te.reduction import comm_reducer, max, min, reduce_axis, sum
from allo_like.te.schedule import Schedule, build, create_schedule, lower
from allo_like.te.stage import Stage, thread_axis
from allo_like.te.tensor import ComputeOp, PlaceholderOp, Tensor, compute, placeholder

__all__ = [
    "ComputeOp", "Expr", "IterVar", "PlaceholderOp", "Schedule", "Stage", "Tensor", "Var",
    "abs", "all", "any", "build", "comm_reducer", "compute", "const", "cos", "create_schedule", "div", "exp",
    "floordiv", "floormod", "if_then_else", "indexdiv", "indexmod", "log", "log2", "log10", "lower", "max",
    "max_value", "min", "min_value", "placeholder", "power", "reduce_axis", "sin", "sqrt", "sum", "tan",
    "tanh", "thread_axis", "truncdiv", "truncmod", "var",
]  # fmt: skip
