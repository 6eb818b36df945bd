"""Annotations: from what a kernel writes after a colon to a checked type."""

import ast
import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from allo_like.errors import KernelError, Span
from allo_like.frontend.constants import run_python
from allo_like.frontend.context import Context
from allo_like.frontend.sizes import resolved_shape
from allo_like.frontend.values import (
    Extents,
    Fifos,
    Shape,
    checked_extents,
    checked_shape,
    constant_integer,
    describe,
    shape_text,
    type_text,
)
from allo_like.ir import types
from allo_like.ir.scalars import BOOL, AlloType, Annotation
from allo_like.ir.symbols import UNBOUNDED, Register
from allo_like.ir.types import ConstExpr, Live, Stateful, Status, Stream, float32, int32
from allo_like.memory import Memory

_PYTHON_TYPES = ((int, int32), (float, float32), (bool, BOOL))
_WIDEST_REGISTER = 4096


@dataclass(frozen=True)
class Declared:
    """A checked annotation. `T[...]` has the shape `(UNBOUNDED,)`."""

    dtype: AlloType
    shape: Extents = ()
    memory: Memory | None = None
    stateful: bool = False
    constant: bool = False
    #: If this is not 0, the type is an array `shape` of streams of `dtype[block]`.
    depth: int = 0
    block: Shape = ()
    register: Register = ""

    def __str__(self) -> str:
        if not self.depth:
            return type_text(self.dtype, self.shape)
        if self.register:
            return f"{self.register.title()}[{type_text(self.dtype, self.block)}]"
        extents = shape_text(self.shape) if self.shape else ""
        return f"Stream[{type_text(self.dtype, self.block)}, {self.depth}]{extents}"

    def carries(self, fifos: Fifos) -> bool:
        """Whether a parameter of this type takes the streams. They keep their own depth."""
        given = (fifos.dtype, fifos.block, fifos.region.shape, fifos.stream.register)
        return bool(self.depth) and (self.dtype, self.block, self.shape, self.register) == given


def annotation(ctx: Context, node: ast.expr, any_length: bool = False) -> Declared:
    type = declared(annotation_value(ctx, node), ctx.span(node), any_length)
    return replace(type, shape=resolved_shape(ctx, type.shape, ctx.span(node)))


def annotation_value(ctx: Context, node: ast.expr) -> object:
    """As `run_python`, but quotes are looked through, and `int`, `float` and `bool` take shapes."""
    match node:
        case ast.Constant(value=str(text)):
            return annotation_value(ctx, _unquoted(text, node, ctx.span(node)))
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            return tuple(annotation_value(ctx, part) for part in parts)
        case ast.BinOp(op=ast.MatMult()):
            if isinstance(left := annotation_value(ctx, node.left), Stream):
                raise KernelError("a stream takes no `@`", ctx.span(node))
            return _annotation(left, ctx.span(node.left)) @ run_python(ctx, node.right)
        case ast.Subscript():
            base = annotation_value(ctx, node.value)
            if base is ConstExpr or base is tuple:
                inner = annotation_value(ctx, node.slice)
                return inner if base is tuple else ConstExpr(inner)
            if dtype := scalar_type(base):
                return dtype[run_python(ctx, node.slice)]
    return run_python(ctx, node)


@lru_cache(maxsize=4096)
def _unquoted(text: str, node: ast.expr, span: Span) -> ast.expr:
    try:
        inner = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise KernelError("this quoted annotation is not a Python expression", span) from None
    for part in ast.walk(inner):
        ast.copy_location(part, node)
    return inner


def scalar_type(value: object) -> AlloType | None:
    """The type that one of ours, of Python's or of NumPy's stands for."""
    if isinstance(value, np.dtype):
        value = getattr(types, value.name, None)
    elif isinstance(value, type) and issubclass(value, np.generic):
        value = getattr(types, value.__name__, None)
    return value if isinstance(value, AlloType) else next((t for p, t in _PYTHON_TYPES if value is p), None)


def _annotation(value: object, span: Span) -> Annotation:
    if isinstance(value, Annotation):
        return value
    if dtype := scalar_type(value):
        return Annotation(dtype)
    remedy = "use a type of `allo.ir.types`, such as `int32`, `UInt(12)` or `float32[M, N]`"
    raise KernelError(f"expected a type, not {describe(value)}", span, remedy=remedy)


def _declared_stream(stream: Stream, span: Span) -> Declared:
    item, depth, *extra = (*stream.arguments, 2) if len(stream.arguments) == 1 else stream.arguments or (0, 0)
    type, depth = declared(item, span), constant_integer(depth, "a stream's depth", span)
    if extra or type != Declared(type.dtype, type.shape) or not 0 < depth < UNBOUNDED:
        cause = f"a stream has a plain scalar or array type, and a depth of 1 or more, up to {UNBOUNDED - 1}"
        raise KernelError(cause, span, remedy="write `Stream[int32, 4]` or `Stream[int8[M, N], 2]`")
    block = checked_shape(type.shape, span)
    if not isinstance(stream, Live | Status):
        return Declared(type.dtype, checked_shape(stream.shape, span), depth=depth, block=block)
    if stream.shape or len(stream.arguments) > 1 or math.prod(block) * type.dtype.bits > _WIDEST_REGISTER:
        cause = f"a register is one scalar or array of up to {_WIDEST_REGISTER} bits, and has no depth"
        raise KernelError(cause, span, remedy="write `Live[int32]`, `Live[int16[8]]` or `Status[uint32]`")
    return Declared(
        type.dtype, depth=1, block=block, register="live" if isinstance(stream, Live) else "status"
    )


def declared(value: object, span: Span, any_length: bool = False) -> Declared:
    if isinstance(value, ConstExpr):
        return replace(declared(value.of, span), constant=True)
    if isinstance(value, Stream):
        return _declared_stream(value, span)
    written = _annotation(value, span)
    if any(extent is Ellipsis for extent in written.shape):
        if not any_length or len(written.shape) > 1:
            raise KernelError(
                "only a 1-D parameter can have a run-time length",
                span,
                remedy="give the extents, as numbers or `allo.Dim`s",
            )
        result = Declared(written.dtype, (UNBOUNDED,))
    else:
        result = Declared(written.dtype, checked_extents(written.shape, span))
    for qualifier in written.qualifiers:
        if qualifier is Stateful:
            result = replace(result, stateful=True)
        elif isinstance(qualifier, Memory) and result.memory is None:
            result = replace(result, memory=qualifier)
        else:
            raise KernelError(f"`@` takes `Stateful` or one `Memory(...)`, not {describe(qualifier)}", span)
    return result
