"""Declarations and assignments."""

import ast
import math
from dataclasses import dataclass, replace

from allo_like.analysis.effects import is_total
from allo_like.errors import KernelError, Span, warn
from allo_like.frontend import arrays, bits, streams
from allo_like.frontend.annotations import Declared, annotation
from allo_like.frontend.constants import python_values
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import convert, variable_type
from allo_like.frontend.expressions import evaluate, operate
from allo_like.frontend.source import root_name
from allo_like.frontend.tables import Initialise, Table, check_data_size, flattened, raw_data
from allo_like.frontend.values import (
    Extents,
    Fifos,
    Quotient,
    Region,
    Scalar,
    Unformatted,
    checked_shape,
    describe,
    is_constant,
    known,
    shape_text,
    type_text,
)
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import is_affine
from allo_like.ir.scalars import FixedType, Float, IntegerType, Struct
from allo_like.ir.sizes import is_size, sizes_of, storage_for
from allo_like.ir.stmt import Declare
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.wording import counted

#: The most nodes in an expression that a name stands for. Each use repeats them, and names can be chained.
_LARGEST_ALIAS = 64


@dataclass(frozen=True)
class _Place:
    """What an assignment writes: a region, or bits (of bits) of one element."""

    region: Region
    fields: tuple[bits.Field, ...] = ()

    def read(self) -> Expr:
        value = self.region.element(())
        for field in self.fields:
            value = field.read(value)
        return value

    def write(self, ctx: Context, value: object, span: Span) -> None:
        if self.fields:
            outer = _Place(self.region, self.fields[:-1])
            outer.write(ctx, self.fields[-1].written(outer.read(), value), span)
        else:
            if self.region.buffer in ctx.untyped_integers and _is_real(value):
                _warn_of_lost_fraction(self.region.buffer, span)
            arrays.assign(ctx, self.region, value, span)

    def as_of(self, ctx: Context, position: int, span: Span) -> "_Place":
        """The same place, whatever the statements from `position` on have stored in its subscripts."""
        parts = (self.region, *((field.start, field.width) for field in self.fields))
        kept = arrays.as_of(ctx, parts, position, span)
        assert isinstance(kept, tuple)
        fields = (
            replace(f, start=start, width=width)
            for f, (start, width) in zip(self.fields, kept[1:], strict=True)
        )
        return _Place(kept[0], tuple(fields))


def _is_real(value: object) -> bool:
    if isinstance(value, Expr):
        return isinstance(value.dtype, Float | FixedType)
    return isinstance(value, Unformatted) or (isinstance(value, float) and not value.is_integer())


def _warn_of_lost_fraction(variable: Buffer, span: Span) -> None:
    """After `total = 0`, Python itself would let `total += x` make it a float."""
    warn(
        f"`{variable.name}` has the type {variable.dtype} of its first value, so this drops the fraction: "
        f"give it a type in line {variable.span.line}, as in `{variable.name}: float32 = 0`",
        span,
    )


def _place(ctx: Context, node: ast.expr) -> _Place:
    span = ctx.span(node)
    if isinstance(node, ast.Name):
        value, binding = ctx.lookup(node.id, span), ctx.variable(node.id)
        if isinstance(value, Region):
            return _Place(value.at(span))
        if isinstance(value, Fifos) and value.stream.register != "live":
            kind = "status register" if value.stream.register else "stream"
            remedy = f"build the whole value in a variable, and write `{node.id}.put(value)`"
            raise KernelError(f"`{node.id}` is a {kind}, so it cannot be assigned", span, remedy=remedy)
        role = binding.role if binding and binding.role else "a compile-time constant"
        raise KernelError(
            f"`{node.id}` is {role}, so it cannot be assigned", span, remedy="copy it to a variable"
        )
    if not isinstance(node, ast.Subscript):
        remedy = "give a beat's new fields to `put`, as in `y.put(beat.data, last=1)`, or build a new struct"
        raise KernelError(
            "only a name, an element, a slice or bits can be assigned",
            span,
            remedy=remedy * isinstance(node, ast.Attribute),
        )
    base = _place(ctx, node.value)
    mark = len(ctx.block)
    key = evaluate(ctx, node.slice)
    base = base.as_of(ctx, mark, span)
    if base.region.shape:
        return _Place(arrays.part_of(ctx, base.region, key, span))
    dtype = base.fields[-1].dtype if base.fields else base.region.dtype
    if isinstance(dtype, Struct):
        raise KernelError("a struct's field cannot be assigned", span, remedy="assign a whole dict literal")
    return _Place(base.region, (*base.fields, bits.field(dtype, key, span)))


def _new_name(ctx: Context, target: ast.expr) -> str | None:
    """The name that assigning to `target` would declare."""
    if not isinstance(target, ast.Name):
        return None
    return target.id if ctx.scope.local(target.id) is None else None


def _destination(ctx: Context, target: ast.expr) -> Destination:
    if isinstance(target, ast.Tuple | ast.List):
        return Destination([_new_name(ctx, part) for part in target.elts])
    binding = ctx.scope.local(root_name(target) or "")
    dtype = binding.value.dtype if binding and isinstance(binding.value, Region) else None
    return Destination([_new_name(ctx, target)], dtype)


def assignment(ctx: Context, node: ast.Assign) -> None:
    target, span = node.targets[0], ctx.span(node)
    if len(node.targets) > 1:
        raise KernelError("a kernel cannot chain assignments", span, remedy="write one statement for each")
    ctx.destinations[node.value] = _destination(ctx, target)
    pairs = _unpacked(ctx, target, evaluate(ctx, node.value))
    names = [root_name(part) for part, _ in pairs]
    mark = len(ctx.block)
    for at, (part, value) in enumerate(pairs):
        if name := _new_name(ctx, part):
            value = arrays.as_of(ctx, value, mark, span, isinstance(value, Region) and value.is_view)
            _declare(ctx, name, None, value, ctx.span(part), span, name in names[at + 1 :])
        else:
            place, since = _place(ctx, part), len(ctx.block)
            by_reference = len(pairs) == 1
            place.write(
                ctx, arrays.as_of(ctx, value, mark, span, by_reference) if since > mark else value, span
            )


def _unpacked(ctx: Context, target: ast.expr, value: object) -> list[tuple[ast.expr, object]]:
    if not isinstance(target, ast.Tuple | ast.List):
        return [(target, value)]
    if not isinstance(value, tuple | list) or len(value) != len(target.elts):
        given = counted(len(value), "value") if isinstance(value, tuple | list) else describe(value)
        raise KernelError(
            f"cannot unpack {given} into {counted(len(target.elts), 'target')}", ctx.span(target)
        )
    return [
        pair for part, item in zip(target.elts, value, strict=True) for pair in _unpacked(ctx, part, item)
    ]


def augmented_assignment(ctx: Context, node: ast.AugAssign) -> None:
    span, place = ctx.span(node), _place(ctx, node.target)
    mark = len(ctx.block)
    value = operate(ctx, node.op, place.region if place.region.shape else place.read(), node.value, span)
    place.as_of(ctx, mark, span).write(ctx, value, span)


def annotated_assignment(ctx: Context, node: ast.AnnAssign) -> None:
    span = ctx.span(node)
    if not isinstance(node.target, ast.Name):
        raise KernelError("only a name can be annotated", ctx.span(node.target), remedy="leave the type out")
    name, at, type = node.target.id, ctx.span(node.target), annotation(ctx, node.annotation)
    if type.depth:
        if node.value:
            raise KernelError("a stream starts empty, and takes no value", span, remedy="`put` items in it")
        streams.declare(ctx, name, type, at)
    elif binding := ctx.scope.local(name):
        place = _place(ctx, node.target)
        old = type_text(place.region.dtype, place.region.shape)
        if node.value is None or type.stateful or type.constant or old != type_text(type.dtype, type.shape):
            remedy = (
                "annotating a visible name assigns to it, so repeat its type and give a value; or rename it"
            )
            raise KernelError(f"`{name}` is already declared as {old}", [span, binding.span], remedy=remedy)
        place.write(ctx, evaluate(ctx, node.value), span)
    elif type.constant:
        if node.value is None:
            raise KernelError("a `ConstExpr` needs a value", span)
        values = [_constant(value, type, span) for value in python_values(ctx, node.value)]
        ctx.bind(name, ctx.group.varying(values) if ctx.group else values[0], at, "a `ConstExpr`")
    elif type.stateful:
        _declare_stateful(ctx, name, type, node, at)
    elif node.value is None:
        _declare(ctx, name, type, Const(0, type.dtype), at, span)
    else:
        ctx.destinations[node.value] = Destination([None if type.memory else name], type.dtype)
        _declare(ctx, name, type, evaluate(ctx, node.value), at, span)


def _constant(value: object, type: Declared, span: Span) -> object:
    """What a `ConstExpr` stands for. A float keeps its full value, as a literal does."""
    if type.shape:
        _check_shape(flattened(value, span)[0], type, span)
        return value
    if isinstance(value, int | float) and isinstance(type.dtype, IntegerType):
        return known(convert(value, type.dtype, span))
    return value * 1.0 if isinstance(value, int) and value.bit_length() < 1024 else value


def _check_shape(shape: Extents, type: Declared, span: Span) -> None:
    if shape != type.shape:
        cause = f"the initialiser has the shape {shape_text(shape)}, but the type is"
        raise KernelError(f"{cause} {type_text(type.dtype, type.shape)}", span)


def _declare_stateful(ctx: Context, name: str, type: Declared, node: ast.AnnAssign, at: Span) -> None:
    span = ctx.span(node)
    key = (node, ctx.occurrence(node))
    value = known(evaluate(ctx, node.value)) if node.value else None
    if not is_constant(value):
        raise KernelError("a `Stateful` variable starts from a compile-time constant", span)
    check_data_size(own := checked_shape(type.shape, span), span)
    shape, items = flattened(value, span)
    if shape:
        _check_shape(shape, type, span)
    data = raw_data(items, type.dtype, span) if node.value else (0,)
    data *= math.prod(own) // len(data)
    buffer = Buffer(name, type.dtype, own, at, Lifetime.STATEFUL, data, memory=type.memory)
    if ctx.group is None:
        ctx.bind(name, ctx.declare(ctx.instance.stateful.setdefault(key, buffer)), at)
        return
    check_data_size(shape := ctx.group.shape + own, span)
    buffer = replace(buffer, shape=shape, data=data * math.prod(ctx.group.shape))
    buffer = ctx.instance.stateful.setdefault(
        (key, ctx.region and ctx.region.scope, *ctx.group.points), buffer
    )
    ctx.group.state.append(Declare(buffer, span=at))
    ctx.bind(name, arrays.select(ctx, Region.of(buffer), ctx.group.place, at), at)


def _declare(
    ctx: Context, name: str, type: Declared | None, value: object, at: Span, span: Span, again: bool = False
) -> None:
    """A new name, whose type defaults to its value's. With `again`, this statement also reassigns it."""
    changes = again or ctx.scope.assigned_later(name)
    if not type and isinstance(value, list | tuple) and any(isinstance(item, Fifos) for item in value):
        ctx.bind(name, value, at, "a list of streams")
    elif arrays.is_array(value) or (type and type.shape):
        _declare_array(ctx, name, type, value, at, span)
    elif type or isinstance(value, Scalar | dict) or value is None:
        _declare_scalar(ctx, name, type, value, changes, at, span)
    elif isinstance(value, Fifos):
        ctx.bind(name, value, at, "a stream")
    elif is_constant(value := ctx.group.settled(value) if ctx.group else known(value)):
        ctx.bind(name, value, at)
    else:
        raise KernelError(
            "a tuple of run-time values cannot have a name", span, remedy="unpack it: `a, b = ...`"
        )


def _declare_scalar(
    ctx: Context, name: str, type: Declared | None, value: object, changes: bool, at: Span, span: Span
) -> None:
    is_untyped = type is None
    quotient = value.span if isinstance(value, Quotient) and is_untyped else None
    type = type or Declared(variable_type(value, span))
    first = convert(value, type.dtype, span)
    if not changes and _needs_no_storage(first):
        ctx.bind(name, Quotient(first, quotient) if quotient else first, at, "a constant")
        return
    if isinstance(first, Load) and _claim(ctx, first.buffer, name, type):
        region = Region.of(first.buffer)
    else:
        region = ctx.declare(Buffer(name, type.dtype, (), at, memory=type.memory))
        arrays.assign(ctx, region, first, span)
    if quotient:
        ctx.quotients[region.buffer] = quotient
    if is_untyped and isinstance(type.dtype, IntegerType):
        ctx.untyped_integers.add(region.buffer)
    ctx.bind(name, region, at)


def _needs_no_storage(value: Expr) -> bool:
    """A name can just stand for a constant or an affine expression, so that analyses see through it."""
    nodes = [value]
    for node in nodes:
        if isinstance(node, Load) or len(nodes) > _LARGEST_ALIAS:
            return False
        nodes += node.operands
    return isinstance(value, Const) or is_affine(value) or (is_size(value) and is_total(value))


def _claim(ctx: Context, buffer: Buffer, name: str, type: Declared) -> bool:
    """Whether `buffer` is a result that was made to become this variable."""
    if buffer not in ctx.unclaimed or buffer.name != name:
        return False
    ctx.unclaimed.remove(buffer)
    return Declared(buffer.dtype, sizes_of(buffer)) == type


def _declare_array(
    ctx: Context, name: str, type: Declared | None, value: object, at: Span, span: Span
) -> None:
    is_listed = isinstance(value, list | tuple) and not is_constant(value)
    if type is None or (not is_listed and (arrays.is_array(value) or isinstance(value, tuple))):
        value = arrays.as_array(ctx, value, span)
        type = type or Declared(arrays.element_type(value), value.shape)
        _check_shape(value.shape, type, span)
    if (
        isinstance(value, Region)
        and Declared(value.dtype, value.shape) == type
        and (value.is_view or _claim(ctx, value.buffer, name, type))
    ):
        ctx.bind(name, replace(arrays.pinned(ctx, value), is_view=False), at)
        return
    buffer = Buffer(name, type.dtype, span=at, memory=type.memory, **storage_for(type.shape))
    if isinstance(value, Table):
        ctx.emit(Initialise(buffer, raw_data(value.items, type.dtype, span), span=span))
    else:
        arrays.assign(ctx, ctx.declare(buffer), value, span)
    ctx.bind(name, Region.of(buffer), at)
