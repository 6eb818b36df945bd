"""Quantised layers: real numbers as integers with constant scales.

Dequantising computes nothing. It gives a `Scaled`, which products, sums, pooling and clipping carry on in
integers. Quantising that again costs one multiplication for each of its terms. Only a layer with no rule here
makes it a float.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from allo_like.frontend import arrays
from allo_like.frontend.conversions import convert, typed
from allo_like.frontend.layers import activations, reductions, shapes, windows
from allo_like.frontend.values import Array, Scalar, Shape
from allo_like.ir import build
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Fixed, Int, holding
from allo_like.library.quantize import multipliers
from allo_like.networks.formats import rounded
from allo_like.networks.graph import Data, Node, constant
from allo_like.networks.operators import OPERATORS, Family
from allo_like.networks.stages import Stages

#: The narrower input of every device's DSP.
_MULTIPLIER_BITS = 18
#: Of a requantisation's sum. With no more, an offset fits 64 bits.
_MOST_FRACTION_BITS = 40


@dataclass(frozen=True)
class Scaled:
    """`clip(sum(integers * scale) + offset, low, high)`. Everything broadcasts to `shape`."""

    shape: Shape
    terms: tuple[tuple[Array, Data], ...]
    offset: Data = field(default_factory=lambda: np.zeros(()))
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_clipped(self) -> bool:
        return (self.low, self.high) != (-math.inf, math.inf)


@dataclass(frozen=True)
class Operand:
    """What a rule sees of an operand: a `Scaled`, the value of a constant, both, or neither."""

    scaled: Scaled | None
    known: Data | None


def _of(b: Stages, integers: Array, scale: Data) -> Scaled:
    return Scaled(b.static(integers), ((integers, np.asarray(scale, np.float64)),))


def dequantize(b: Stages, integers: Array, scale: Data, zero: Data) -> Scaled:
    if zero.any():
        integers = b.combined(partial(b.apply, Op.SUB), integers, b.table(f"{b.layer}_zero", zero))
    return _of(b, integers, scale)


def real(b: Stages, x: Scaled, dtype: AlloType) -> Array:
    def table(role: str, data: Data) -> Array:
        return b.table(f"{b.layer}_{role}", rounded(data, dtype), dtype)

    parts = [
        b.combined(partial(b.apply, Op.MUL), integers, table("scale", scale)) for integers, scale in x.terms
    ]
    parts += [table("offset", x.offset)] if x.offset.any() else []
    bounds = [bound if math.isfinite(bound) else None for bound in (x.low, x.high)]
    total = b.combined(lambda *values: activations.clip(b, _sum(b, values), *bounds), *parts)
    return shapes.expand(b, total, x.shape)


def _sum(b: Stages, values: Sequence[Scalar]) -> Scalar:
    return reduce(partial(b.apply, Op.ADD), values)


def quantize(b: Stages, x: Array | Scaled, scale: Data, zero: Data, dtype: AlloType) -> Array:
    """`x / scale` to the nearest even integer, plus `zero`, saturated."""
    if isinstance(x, Scaled):
        steps, low, high = _in_steps(b, x, scale), x.low, x.high
    else:
        divisor = b.table(f"{b.layer}_scale", scale, constant(scale).dtype)
        steps, low, high = b.combined(partial(b.apply, Op.DIV), x, divisor), -math.inf, math.inf
    # A negative scale swaps the ends.
    limits = np.sort([end / scale.astype(np.float64) for end in (low, high)], axis=0)
    ends = (np.clip(np.rint(limit) + zero, dtype.lo, dtype.hi) for limit in limits)
    tables = (b.table(f"{b.layer}_limit", np.asarray(data, np.int64)) for data in (zero, *ends))

    def finish(value: Scalar, middle: Scalar, least: Scalar, greatest: Scalar) -> Scalar:
        whole = convert(value, Int(dtype.bits + 2), b.span, "even", "saturate")
        return convert(activations.clip(b, b.apply(Op.ADD, whole, middle), least, greatest), dtype, b.span)

    return b.combined(finish, steps, *tables)


def _in_steps(b: Stages, x: Scaled, step: Data) -> Array:
    """`x / step` before clipping, in fixed point."""
    ratios = [scale / step for _, scale in x.terms]
    shifts = [
        min(int(multipliers(np.abs(r).max(), _MULTIPLIER_BITS)[1]), _MOST_FRACTION_BITS) for r in ratios
    ]
    fracs = max(shifts)

    def table(role: str, data: Data, shift: int) -> Array:
        whole = np.clip(np.rint(np.ldexp(data, shift)), -(2.0**62), 2.0**62)
        return b.table(f"{b.layer}_{role}", np.asarray(whole, np.int64))

    def product(value: Scalar, factor: Scalar, shift: int) -> Scalar:
        return b.apply(Op.SHL, b.apply(Op.MUL, value, factor), fracs - shift)

    def fixed(*values: Scalar) -> Scalar:
        total = typed(_sum(b, values), b.span)
        bits = max(total.dtype.bits, fracs) + 1
        return build.operation(Op.BITCAST, (build.cast(total, Int(bits)),), Fixed(bits, fracs), b.span)

    parts = [
        b.combined(product, integers, table("multiplier", ratio, shift), shift)
        for (integers, _), ratio, shift in zip(x.terms, ratios, shifts, strict=True)
    ]
    return shapes.expand(b, b.combined(fixed, *parts, table("offset", x.offset / step, fracs)), x.shape)


def _plain(b: Stages, x: Scaled | None) -> tuple[Array, Data] | None:
    """The integers and the scale, if that is all there is to it."""
    if x is None or len(x.terms) > 1 or x.offset.any() or x.high < math.inf or x.low not in (0, -math.inf):
        return None
    integers, scale = x.terms[0]
    if (scale <= 0).any() or b.static(integers) != x.shape:
        return None
    integers = b.combined(partial(activations.relu, b), integers) if x.low == 0 else integers
    return integers, scale.reshape((1,) * (len(x.shape) - scale.ndim) + scale.shape)


def _uniform(b: Stages, x: Scaled | None) -> tuple[Array, Data] | None:
    """The same, if there is one scale."""
    found = _plain(b, x)
    return (found[0], found[1].reshape(())) if found and found[1].size == 1 else None


def _product(b: Stages, node: Node, x: Operand, w: Operand, bias: Operand | None = None) -> Scaled | None:
    left, right = _uniform(b, x.scaled), _plain(b, w.scaled)
    if not left or not right or right[1].ndim < 2 or (bias and bias.known is None):
        return None
    if right[1].size != right[1].shape[-1 if node.op == "matmul" else 0]:
        return None
    by_channel = (-1, *[1] * len(node.options.get("window", ())))
    total = OPERATORS[node.op].layer(b, left[0], right[0], **node.options)
    result = _of(b, total, left[1] * right[1].reshape(by_channel))
    if bias is None or bias.known is None:
        return result
    return replace(result, offset=bias.known.reshape(by_channel) if node.op == "conv" else bias.known)


def _added(b: Stages, node: Node, *operands: Operand) -> Scaled | None:
    terms: list[tuple[Array, Data]] = []
    offset = np.zeros(())
    for x, sign in zip(operands, (1, -1 if node.op == "sub" else 1), strict=True):
        if x.known is not None and np.isfinite(x.known).all():
            offset = offset + sign * x.known
        elif x.scaled and not x.scaled.is_clipped:
            terms += [(integers, sign * scale) for integers, scale in x.scaled.terms]
            offset = offset + sign * x.scaled.offset
        elif plain := _plain(b, x.scaled):
            terms.append((plain[0], sign * plain[1]))
        else:
            return None
    return Scaled(node.output.shape, tuple(terms), offset) if terms else None


def _multiplied(b: Stages, node: Node, x: Operand, y: Operand) -> Scaled | None:
    if node.op == "mul" and x.known is not None:
        x, y = y, x
    if (
        not x.scaled
        or x.scaled.is_clipped
        or y.known is None
        or not (np.isfinite(y.known) & (y.known != 0)).all()
    ):
        return None
    factor = y.known.astype(np.float64) ** (1 if node.op == "mul" else -1)
    terms = tuple((integers, scale * factor) for integers, scale in x.scaled.terms)
    return Scaled(node.output.shape, terms, x.scaled.offset * factor)


def _clipped(b: Stages, node: Node, x: Operand, *bounds: Operand | None) -> Scaled | None:
    limits = [0.0, math.inf] if node.op == "relu" else [-math.inf, math.inf]
    for side, bound in enumerate(bounds):
        if bound and (bound.known is None or bound.known.size > 1):
            return None
        limits[side] = float(bound.known.item()) if bound and bound.known is not None else limits[side]
    if not x.scaled or x.scaled.shape != node.output.shape:
        return None
    low, high = (min(max(end, limits[0]), limits[1]) for end in (x.scaled.low, x.scaled.high))
    return replace(x.scaled, low=low, high=high)


def _moved(b: Stages, node: Node, x: Operand, *others: Operand) -> Scaled | None:
    """Also a greatest or a least element, which a positive scale does not change."""
    if node.op == "transpose" and (found := _plain(b, x.scaled)):
        integers, scale = found[0], found[1].transpose(node.options["axes"])
    elif not others and not node.options.get("value") and (found := _uniform(b, x.scaled)):
        integers, scale = found
    else:
        return None
    return _of(b, OPERATORS[node.op].layer(b, integers, **node.options), scale)


def _averaged(b: Stages, node: Node, x: Operand) -> Scaled | None:
    if not (found := _uniform(b, x.scaled)):
        return None
    (integers, scale), shape = found, node.operands[0].shape
    if node.op != "avg_pool":
        count = math.prod(shape) // math.prod(node.output.shape) if node.op == "mean" else 1
        return _of(b, reductions.reduce(b, integers, node.options["axes"], Op.ADD), scale / count)
    cells = arrays.sample(windows.cells(shape, **node.options))
    if cells.lo < cells.hi:
        return None
    return _of(b, windows.pool(b, integers, node.options["window"], Op.ADD), scale / cells.lo)


def _joined(b: Stages, node: Node, *operands: Operand) -> Scaled | None:
    parts = [x.scaled for x in operands if x.scaled and len(x.scaled.terms) == 1]
    if len(parts) < len(operands) or len({(x.low, x.high) for x in parts}) > 1:
        return None
    axis = node.options["axis"] % node.output.rank
    terms = [shapes.expand(b, x.terms[0][0], x.shape) for x in parts]
    dtype = holding(min(arrays.sample(t).lo for t in terms), max(arrays.sample(t).hi for t in terms))
    integers = shapes.concat(
        b, *(b.combined(lambda v: convert(v, dtype, b.span), t) for t in terms), axis=axis
    )

    def table(tables: list[Data]) -> Data:
        """It varies along the axis, and wherever a part's does."""
        full = [data.reshape((1,) * (node.output.rank - data.ndim) + data.shape) for data in tables]
        across = [max(extents) for extents in zip(*(data.shape for data in full), strict=True)]
        wide = (
            np.broadcast_to(d, (*across[:axis], x.shape[axis], *across[axis + 1 :]))
            for d, x in zip(full, parts, strict=True)
        )
        return np.concatenate(list(wide), axis)

    scale, offset = table([x.terms[0][1] for x in parts]), table([x.offset for x in parts])
    return replace(parts[0], shape=node.output.shape, terms=((integers, scale),), offset=offset)


_RULES: dict[str, Callable[..., Scaled | None]] = {
    **{op: _product for op, operator in OPERATORS.items() if operator.family is Family.PRODUCT},
    **{op: _moved for op, operator in OPERATORS.items() if operator.family is Family.VIEW},
    **dict.fromkeys(["max_pool", "amax", "amin", "pad"], _moved),
    **dict.fromkeys(["avg_pool", "mean", "sum"], _averaged),
    **dict.fromkeys(["add", "sub"], _added),
    **dict.fromkeys(["mul", "div"], _multiplied),
    **dict.fromkeys(["relu", "clip"], _clipped),
    "concat": _joined,
}


def in_integers(b: Stages, node: Node, operands: Sequence[Operand | None]) -> Scaled | None:
    """The node's result, if it needs no float."""
    return _RULES[node.op](b, node, *operands) if node.op in _RULES else None
