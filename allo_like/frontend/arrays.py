"""Arrays: subscripts and slices, broadcasting, and the loops that store a whole array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from allo_like.errors import GENERATED, KernelError, Span
from allo_like.frontend.context import Context
from allo_like.frontend.conversions import convert, subscript, typed
from allo_like.frontend.tables import Table, flattened
from allo_like.frontend.values import (
    Array,
    Axis,
    Computed,
    Extents,
    Fifos,
    Quotient,
    Region,
    Scalar,
    Subscripts,
    Unformatted,
    checked_extents,
    constant_integer,
    describe,
    is_constant,
    known,
    shape_text,
    stepped,
)
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import differ, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType
from allo_like.ir.sizes import Size, is_size, most, size_expr, size_of
from allo_like.ir.stmt import Assert, Block, Fill, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import loaded_by, subexpressions
from allo_like.wording import counted


def is_array(value: object) -> bool:
    return isinstance(value, Array | np.ndarray | list)


def as_array(ctx: Context, value: object, span: Span) -> Array:
    """An array of a known shape."""
    if isinstance(value, Region) and value.length:
        cause = f"`{value.buffer.name}` has a run-time length, so it cannot be used whole"
        raise KernelError(cause, span, remedy=f"loop over `range(len({value.buffer.name}))`")
    if isinstance(value, Array):
        return value
    if not isinstance(value, np.ndarray | list | tuple):
        raise KernelError(f"expected an array, not {describe(value)}", span)
    if is_constant(value):
        return Table(*flattened(value, span), ctx, span)
    remedy = "give the list a name and a type first: `v: T[N] = [a, b, ...]`"
    raise KernelError("a list of run-time values can only initialise an array", span, remedy=remedy)


def operand(ctx: Context, value: object, span: Span) -> object:
    """Any array as an `Array`, and anything else as it is."""
    return as_array(ctx, value, span) if is_array(value) else value


def sample(array: Array) -> Expr:
    """Any one element, which shows the type of all and what they read."""
    return typed(array.element(array.any_index()), GENERATED)


def element_type(array: Array) -> AlloType:
    return array.dtype if isinstance(array, Region) else sample(array).dtype


@dataclass(frozen=True)
class _Pick:
    """One subscript: an element at `start` or, with a `size`, a slice from there."""

    start: Expr
    step: int = 1
    size: int | Size | None = None


def select(ctx: Context, array: Array, key: object, span: Span) -> Array:
    """`array[key]`. One element comes as an array with no axes."""
    if isinstance(array, Region):
        return part_of(ctx, array, key, span)
    picks = _picks(ctx, array, key, span)

    def compute(index: Subscripts) -> Scalar:
        rest = iter(index)
        return array.element(
            tuple(stepped(p.start, next(rest), p.step) if p.size else p.start for p in picks)
        )

    return Computed(tuple(pick.size for pick in picks if pick.size), compute)


def part_of(ctx: Context, region: Region, key: object, span: Span) -> Region:
    """`select`, of an array in memory."""
    picks = _picks(ctx, region, key, span)
    pairs = zip(region.axes, picks, strict=True)
    axes = tuple(Axis(axis.dim, axis.step * pick.step, pick.size) for axis, pick in pairs if pick.size)
    return Region(region.buffer, region.subscripts(tuple(p.start for p in picks)), axes, span, is_view=True)


def _picks(ctx: Context, array: Array, key: object, span: Span) -> list[_Pick]:
    keys = key if isinstance(key, tuple) else (key,)
    if len(keys) > len(array.shape):
        raise KernelError(f"{counted(len(keys), 'subscript')} for {describe(array)}", span)
    keys += (slice(None),) * (len(array.shape) - len(keys))
    return [_pick(ctx, array, axis, part, span) for axis, part in enumerate(keys)]


def _pick(ctx: Context, array: Array, axis: int, key: object, span: Span) -> _Pick:
    size = array.shape[axis]
    length = array.length if isinstance(array, Region) else None
    if isinstance(size, Size):
        length = size.expr
    if not isinstance(key, slice):
        key = ctx.group.counted_from_start(key, most(size)) if ctx.group and not length else key
        number = known(key)
        if isinstance(number, int) and length and number < 0:
            pick = _Pick(build.exact(Op.ADD, length, number, span=span))
        elif isinstance(number, int) and -most(size) <= number < most(size):
            pick = _Pick(subscript(number % most(size), span))
        # A folded subscript may stand in a loop that never runs, which only the bounds analysis can tell.
        elif isinstance(key, int):
            cause = f"subscript {describe(key)} is out of bounds for an extent of {size}"
            raise KernelError(cause, span, remedy=f"subscripts run from 0 to {most(size) - 1}")
        else:
            pick = _Pick(subscript(key, span))
    elif all(part is None for part in _parts(key)):
        return _Pick(build.as_expr(0), 1, size)
    elif length and not isinstance(size, Size) and not _has_own_ends(key):
        raise KernelError("a slice of an array of run-time length cannot count from its end", span)
    else:
        pick = _slice(key, size, span)
    if not isinstance(array, Table) and not (isinstance(array, Region) and array.is_whole(array.axes[axis])):
        _check_inside(ctx, pick, size, span)
    return pick


def _has_own_ends(key: slice) -> bool:
    start = 0 if key.start is None and key.step is None else key.start
    return all(
        end is not None and not (isinstance(end, int) and end < 0) for end in map(known, (start, key.stop))
    )


def _slice(key: slice, extent: int | Size, span: Span) -> _Pick:
    step = 1 if key.step is None else constant_integer(key.step, "the step of a slice", span)
    if step == 0:
        raise KernelError("the step of a slice cannot be zero", span)

    def end(value: object, default: int | Size) -> Expr:
        value = known(value)
        if isinstance(value, int) and not -most(extent) <= value <= most(extent):
            raise KernelError(f"the slice's end {describe(value)} is outside an extent of {extent}", span)
        if isinstance(value, int):
            value = value + extent if value < 0 else min(value, most(extent) - (step < 0))
        value = default if value is None else value
        return subscript(value.expr if isinstance(value, Size) else value, span)

    start, stop = end(key.start, 0 if step > 0 else extent - 1), end(key.stop, extent if step > 0 else -1)
    distance = linear(stop) - linear(start)
    if not all(map(is_size, distance.terms)):
        remedy = "its ends may vary together, as in `A[i : i + 4]`; otherwise write a loop"
        raise KernelError("the length of a slice must be known at compile time", span, remedy=remedy)
    count = size_of(((distance * (1 if step > 0 else -1) + (abs(step) - 1)) // abs(step)).expr())
    (size,) = checked_extents(count if most(count) > 0 else 0, span)
    return _Pick(start, step, size)


def _check_inside(ctx: Context, pick: _Pick, extent: int | Size, span: Span) -> None:
    """The IR checks subscripts against a buffer's extents, and knows nothing of a slice's."""
    count = pick.size or 1
    reach = (count - 1) * pick.step
    below, beyond = (0, reach) if pick.step > 0 else (reach, 0)
    above = build.exact(Op.GE, pick.start, size_expr(-below), span=span)
    within = build.exact(Op.LT, pick.start, size_expr(extent - beyond), span=span)
    if (linear(size_expr(extent - beyond)) - linear(pick.start)).lo > 0:
        within = build.TRUE
    inside = build.any_of([build.exact(Op.LT, size_expr(count), 1), build.all_of([above, within])])
    if not inside.lo:
        ctx.emit(Assert(inside, f"a subscript is out of bounds for an extent of {extent}", span=span))


def broadcast_shape(shapes: Sequence[Extents], span: Span) -> Extents:
    columns = [set(sizes) - {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in columns):
        listed = " and ".join(map(shape_text, shapes))
        remedy = "counting from the last, extents must be equal or 1"
        raise KernelError(f"the shapes {listed} do not broadcast", span, remedy=remedy)
    return checked_extents([next(iter(sizes), 1) for sizes in reversed(columns)], span)


def broadcast_index(index: Subscripts, shape: Extents) -> Subscripts:
    """The subscripts, in an operand of this shape, of the result's element at `index`."""
    return tuple(build.as_expr(0) if n == 1 else index[axis] for axis, n in enumerate(shape, -len(shape)))


def elementwise(
    ctx: Context, rule: Callable[..., Scalar], values: Sequence[object], span: Span
) -> Scalar | Array:
    """`rule` on scalars, or on each element if any of `values` is an array."""
    if not any(map(is_array, values)):
        return rule(*values)
    return combined(rule, [operand(ctx, value, span) for value in values], span)


def combined(rule: Callable[..., Scalar], operands: Sequence[object], span: Span) -> Computed:
    """`rule` on each element of the arrays among the operands."""
    shape = broadcast_shape([o.shape for o in operands if isinstance(o, Array)], span)
    # An operand that is used twice, as in `x * x`, is computed once.
    last: dict[Subscripts, Scalar] = {}

    def compute(index: Subscripts) -> Scalar:
        if index not in last:
            last.clear()
            last[index] = rule(
                *(o.element(broadcast_index(index, o.shape)) if isinstance(o, Array) else o for o in operands)
            )
        return last[index]

    result = Computed(shape, compute)
    result.element(result.any_index())  # Raises now whatever is wrong with the operands' types.
    return result


def nest(ctx: Context, region: Region, body: Callable[[Subscripts], Block], label: str = "") -> Block:
    """Loops over the region, named after its buffer so that a schedule can reach them."""
    name = region.buffer.name
    counters = [ctx.fresh_name(f"{name}_i{axis}") for axis in range(len(region.shape))]
    return build.loop_nest(
        counters,
        list(map(size_expr, region.shape)),
        body,
        region.span,
        label or ctx.fresh_name(f"{name}_assign"),
    )


def pinned(ctx: Context, region: Region) -> Region:
    """The same elements, whatever is stored later in the variables of its subscripts."""
    origin = tuple(ctx.captured(e, f"{region.buffer.name}_at") for e in region.origin)
    return replace(region, origin=origin)


def assign(ctx: Context, target: Region, value: object, span: Span) -> None:
    """Stores a scalar, or an array that broadcasts, as if all of it were read before any is written."""
    if not target.shape:
        ctx.emit(Store(target.buffer, target.origin, convert(value, target.dtype, span), span=span))
        return
    target = target.at(span)
    if target.buffer in loaded_by(*target.origin):
        target = pinned(ctx, target)
    if isinstance(value, list | tuple) and not is_constant(value):
        _assign_rows(ctx, target, value, span)
    elif is_array(value) or isinstance(value, tuple):
        _assign_array(ctx, target, as_array(ctx, value, span), span)
    else:
        fill = convert(value, target.dtype, span)
        if target.buffer in loaded_by(fill):
            fill = ctx.captured(fill, "value")
        if view := target.view():
            ctx.emit(Fill(view, fill, span=span))
        else:
            _assign_array(ctx, target, Computed(target.shape, lambda _: fill), span)


def _assign_rows(ctx: Context, target: Region, rows: Sequence[object], span: Span) -> None:
    if len(rows) != target.shape[0]:
        raise KernelError(f"cannot store {len(rows)} items in {describe(target)}", span)
    rows = [snapshot(ctx, row, span) if target.buffer in reads(row) else row for row in rows]
    for position, row in enumerate(rows):
        assign(ctx, part_of(ctx, target, position, span), row, span)


def _assign_array(ctx: Context, target: Region, source: Array, span: Span) -> None:
    as_array(ctx, target, span)
    trailing = zip_longest(reversed(source.shape), reversed(target.shape), fillvalue=1)
    if any(given not in (1, wanted) for given, wanted in trailing):
        raise KernelError(f"cannot store {describe(source)} in {describe(target)}", span)

    def value(index: Subscripts) -> Expr:
        return convert(source.element(broadcast_index(index, source.shape)), target.dtype, span)

    if _overwrites_its_input(target, value):
        source = stored(ctx, source, span, target.dtype)
    label = source.label if isinstance(source, Computed) else ""
    ctx.emit(
        *nest(
            ctx, target, lambda i: (Store(target.buffer, target.subscripts(i), value(i), span=span),), label
        )
    )


def _overwrites_its_input(target: Region, value: Callable[[Subscripts], Expr]) -> bool:
    index = broadcast_index(target.any_index(), target.shape)
    here, anywhere = target.subscripts(index), target.subscripts(target.any_index())
    loads = (e for e in subexpressions([value(index)]) if isinstance(e, Load) and e.buffer is target.buffer)
    return any(load.index != here and not differ(load.index, anywhere) for load in loads)


def stored(ctx: Context, array: Array, span: Span, dtype: AlloType | None = None) -> Region:
    """A copy in a new buffer."""
    copy = ctx.temporary("copy", dtype or element_type(array), array.shape, span)
    assign(ctx, copy, array, span)
    return copy


def reads(value: object) -> list[Buffer]:
    """The buffers that the value depends on."""
    if isinstance(value, list | tuple | dict | slice):
        return [buffer for part in _parts(value) for buffer in reads(part)]
    if is_constant(value) or isinstance(value, Table | Fifos):
        return []
    return loaded_by(sample(value) if isinstance(value, Array) and value.shape else _as_expr(value))


def _as_expr(value: object) -> Expr:
    return value.element(()) if isinstance(value, Region) else typed(value, GENERATED)


def _parts(value: list[object] | tuple[object, ...] | dict[object, object] | slice) -> Sequence[object]:
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return list(value.values()) if isinstance(value, dict) else value


def snapshot(ctx: Context, value: object, span: Span, by_reference: bool = False) -> object:
    """The value as it is now. With `by_reference`, an array in memory stays that array."""
    if not reads(value):
        return value
    if isinstance(value, list | tuple | dict | slice):
        parts = [snapshot(ctx, part, span, by_reference) for part in _parts(value)]
        if isinstance(value, dict):
            return dict(zip(value, parts, strict=True))
        return slice(*parts) if isinstance(value, slice) else type(value)(parts)
    if isinstance(value, Region) and by_reference:
        return pinned(ctx, value)
    if isinstance(value, Array):
        return stored(ctx, as_array(ctx, value, span), span)
    if isinstance(value, Quotient):
        return Quotient(ctx.captured(typed(value, span), "value"), value.span)
    assert isinstance(value, Expr | Unformatted) and not isinstance(value, Const)
    return ctx.captured(typed(value, span), "value")


def as_of(ctx: Context, value: object, position: int, span: Span, by_reference: bool = True) -> object:
    """The value as it was when the block had `position` statements, which keeps Python's order."""
    later = ctx.block[position:]
    if not later or ctx.program.effects.writes(later).isdisjoint(reads(value)):
        return value
    del ctx.block[position:]
    value = snapshot(ctx, value, span, by_reference)
    ctx.emit(*later)
    return value
