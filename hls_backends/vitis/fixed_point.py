"""Leaves fixed point to `ap_fixed` where its headers compute what we mean, and makes integers of the rest."""

from allo_like.ir.build import cast, constant, operation
from allo_like.ir.expr import Cast, Expr, Operation
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.scalars import AlloType, FixedType, Float, raw_type
from allo_like.ir.stmt import Design
from allo_like.ir.visit import all_expressions, map_bodies, transform_exprs
from allo_like.lowering.fixed import on_raw

_EXACT = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.SELECT})


def lower_doubtful(design: Design) -> Design:
    if not any(
        _is_doubtful(e) for function in design.functions.values() for e in all_expressions(function.body)
    ):
        return design
    return map_bodies(design, lambda function: transform_exprs(function.body, _lowered))


def _lowered(node: Expr) -> Expr:
    if not _is_doubtful(node):
        return node
    raws = [
        _as(operand, raw_type(operand.dtype)) if isinstance(operand.dtype, FixedType) else operand
        for operand in node.operands
    ]
    scaled = _by_scaling(node, raws[0]) if isinstance(node, Cast) else None
    return _as(scaled or on_raw(node, raws), node.dtype)


def _by_scaling(node: Cast, raw: Expr) -> Expr | None:
    """The usual conversions to and from floats as a product with a power of two, which is exact and short."""
    source, target = node.value.dtype, node.dtype
    real, other = (source, target) if isinstance(source, Float) else (target, source)
    # Within these limits no product is subnormal, and one that overflows would saturate anyway.
    if not (isinstance(real, Float) and real.bits >= 32 and 0 <= other.fracs <= 100 and other.bits <= 100):
        return None
    if real is target:
        return operation(Op.MUL, [cast(raw, real), constant(2.0**-other.fracs, real)], real, node.span)
    if (node.rounding, node.overflow) != ("zero", "saturate"):
        return None
    product = operation(Op.MUL, [raw, constant(2.0**other.fracs, real)], real, node.span)
    return cast(product, raw_type(target), "zero", "saturate")


def _as(value: Expr, dtype: AlloType) -> Expr:
    return operation(Op.BITCAST, [value], dtype, value.span)


def _holds(outer: AlloType, inner: AlloType) -> bool:
    return outer.fracs >= inner.fracs and all(
        outer.lo <= raw << outer.fracs - inner.fracs <= outer.hi for raw in (inner.lo, inner.hi)
    )


def _is_doubtful(node: Expr) -> bool:
    dtypes = [node.dtype, *(operand.dtype for operand in node.operands)]
    has_fixed = any(isinstance(dtype, FixedType) for dtype in dtypes)
    if isinstance(node, Operation):
        if not has_fixed or node.op is Op.BITCAST:
            return False
        if node.op in COMPARISONS:
            return False
        if node.op in (Op.MIN, Op.MAX) and not all(_holds(node.dtype, dtype) for dtype in dtypes):
            return True  # `std::min` would convert the operand that loses, too.
        return node.op not in _EXACT or not isinstance(node.dtype, FixedType)
    if not isinstance(node, Cast):
        return False
    source, target = node.value.dtype, node.dtype
    if isinstance(source, Float) or isinstance(target, Float):
        return has_fixed or not (
            isinstance(target, Float) or (node.rounding, node.overflow) == ("zero", "saturate")
        )
    if isinstance(target, FixedType):
        # AP_SAT_SYM is not ours, and rounding asserts if it must look beyond the operand's last bit.
        return node.overflow == "symmetric" or target.fracs - source.fracs <= -source.bits
    return has_fixed or node.overflow != "wrap"
