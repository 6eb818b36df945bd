"""Recognises stores that fold a value into an element, however they are spelt."""

from allo_like.ir.build import bare, is_op
from allo_like.ir.expr import Apply, Cast, Expr, Load, Operation
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, FixedType, Float, IntegerType, Struct
from allo_like.ir.stmt import Store
from allo_like.ir.visit import loaded_by

_MODULAR = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR})


def update_operator(store: Store) -> Op | None:
    """The operator, if the store is `x = x op e` with no `x` in `e`. Subtracting counts as adding.

    Two such stores with one operator commute: exactly, or for a float sum up to rounding.
    """
    if store.buffer in loaded_by(*store.index) or isinstance(store.buffer.dtype, Struct):
        return None
    own = Load(store.buffer, store.index)
    if is_fused_sum(store):
        return Op.ADD
    found: set[Op] = set()
    wraps = False
    node = bare(store.value)
    while node != own:
        carriers = [operand for operand in node.operands if store.buffer in loaded_by(operand)]
        if len(carriers) != 1:
            return None
        if isinstance(node, Cast) and _commutes_with_sums(node, own.dtype):
            wraps = True
        elif isinstance(node, Operation) and (node.op is not Op.SUB or carriers[0] is node.args[0]):
            found.add(Op.ADD if node.op is Op.SUB else node.op)
        else:
            return None
        node = bare(carriers[0])
    if len(found) != 1:
        return None
    return next(iter(found & _commuting(own, wraps)), None)


def is_fused_sum(store: Store) -> bool:
    """Whether the store is one that `fuse_sum` writes: units add to the bits of the element."""
    if not is_op(store.value, Op.BITCAST):
        return False
    node = store.value.operands[0]
    while isinstance(node, Apply) and node.function.accumulates:
        node, *added = node.args
        if store.buffer in loaded_by(*added):
            return False
    return is_op(node, Op.BITCAST) and node.operands[0] == Load(store.buffer, store.index)


def _commutes_with_sums(cast: Cast, kept: AlloType) -> bool:
    """Whether the cast loses only what a plain store into `kept` would lose anyway."""
    if isinstance(cast.to, Float) or isinstance(cast.value.dtype, Float):
        return False
    high_enough = cast.to.bits - cast.to.fracs >= kept.bits - kept.fracs
    return (cast.rounding, cast.overflow) == ("floor", "wrap") and high_enough and cast.to.fracs == kept.fracs


def _commuting(element: Expr, wraps: bool) -> frozenset[Op]:
    ordering = frozenset() if wraps else frozenset({Op.MIN, Op.MAX})
    if isinstance(element.dtype, IntegerType):
        return _MODULAR | ordering
    return frozenset({Op.ADD}) | (ordering if isinstance(element.dtype, FixedType) else frozenset())
