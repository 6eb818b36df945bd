"""Python that runs at compile time: constant expressions and annotations."""

import ast
import builtins
import copy
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType
from typing import Any

from allo_like import concurrency
from allo_like.errors import AlloError, ConfigError, KernelError, Span
from allo_like.frontend.context import Context
from allo_like.frontend.sizes import resolved_shape
from allo_like.frontend.values import (
    Extents,
    Fifos,
    Region,
    Shape,
    checked_extents,
    checked_shape,
    constant_integer,
    describe,
    is_constant,
    plain,
    shape_text,
    sized,
    type_text,
)
from allo_like.ir.scalars import BOOL, AlloType, Annotation
from allo_like.ir.sizes import Size
from allo_like.ir.symbols import UNBOUNDED, Register
from allo_like.ir.types import ConstExpr, Live, Stateful, Status, Stream, float32, int32
from allo_like.memory import Memory

_PYTHON_TYPES = ((int, int32), (float, float32), (bool, BOOL))
_TESTS = ast.Compare | ast.BoolOp | ast.IfExp | ast.Not
_WIDEST_REGISTER = 4096


class KernelOptionError(KernelError, ConfigError):
    """A type or a `Memory` in a kernel has a parameter that means nothing."""


class NotConstantError(KernelError):
    """Compile-time Python needs the value of a run-time variable."""


class _Variable:
    """A run-time variable as compile-time Python sees it: its type and shape, but not its value."""

    def __init__(self, name: str, value: object, span: Span) -> None:
        self._name, self._value, self._span = name, value, span

    def __getattr__(self, attribute: str) -> object:
        if attribute == "dtype" and hasattr(self._value, "dtype"):
            return self._value.dtype
        if attribute in ("shape", "ndim") and isinstance(self._value, Region) and not self._value.length:
            return self._value.shape if attribute == "shape" else len(self._value.shape)
        raise _not_constant(self._name, self._span)


def _len(value: Any) -> object:
    """Python's own `len` can only give an `int`."""
    shape = value.shape if isinstance(value, _Variable) else None
    return shape[0] if isinstance(shape, tuple) else len(value)


def _not_constant(name: str, span: Span) -> KernelError:
    remedy = "only globals, template parameters, `ConstExpr`s and `meta_for` variables can be used here"
    return NotConstantError(f"`{name}` is not known at compile time", span, remedy=remedy)


class _Namespace(dict[str, object]):
    def __init__(self, ctx: Context, node: ast.expr) -> None:
        super().__init__(__builtins__=builtins, __decided__=decided)
        self._ctx, self._node = ctx, node

    def __missing__(self, name: str) -> object:
        uses = _uses(self._node)[name]
        span = self._ctx.span(uses[0][0])
        value = self._ctx.lookup(name, span)
        if is_constant(sized(value)):
            return self.setdefault(name, _len if value is len else sized(value))
        for use, asks_for_form in uses:
            if not asks_for_form:
                raise _not_constant(name, self._ctx.span(use))
        return _Variable(name, value, span)


@lru_cache(maxsize=4096)
def _uses(node: ast.expr) -> dict[str, list[tuple[ast.Name, bool]]]:
    """Each use of each name, and whether it only takes an attribute or the `len`."""
    uses: dict[str, list[tuple[ast.Name, bool]]] = {}
    for parent in ast.walk(ast.Expression(node)):
        is_len = (
            isinstance(parent, ast.Call) and isinstance(parent.func, ast.Name) and parent.func.id == "len"
        )
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, ast.Name):
                uses.setdefault(child.id, []).append((child, is_len or isinstance(parent, ast.Attribute)))
    return uses


def decided(value: object) -> object:
    """Python would compare a size as an object, and so decide now what only a call can."""
    if isinstance(value, Size):
        remedy = "test it with `if`, or test its `.min` or `.max`"
        raise NotConstantError(f"the size {value} is not known at compile time", remedy=remedy)
    return value


class _Tested(ast.NodeTransformer):
    """Passes what Python compares, or takes the truth of, through `decided`."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        match node:
            case ast.Compare():
                node.left, *node.comparators = map(self._checked, (node.left, *node.comparators))
            case ast.BoolOp():
                node.values = list(map(self._checked, node.values))
            case ast.IfExp():
                node.test = self._checked(node.test)
            case ast.UnaryOp(op=ast.Not()):
                node.operand = self._checked(node.operand)
        return node

    @staticmethod
    def _checked(operand: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(ast.Name("__decided__", ast.Load()), [operand], []), operand)


@lru_cache(maxsize=4096)
def _compiled(node: ast.expr, file: str) -> CodeType:
    if any(isinstance(part, _TESTS) for part in ast.walk(node)):
        node = ast.fix_missing_locations(_Tested().visit(copy.deepcopy(node)))
    return compile(ast.Expression(node), file, "eval", dont_inherit=True)


def python_failure(error: Exception, span: Span) -> AlloError:
    """An exception of the user's own compile-time Python, at the kernel's line."""
    if isinstance(error, AlloError):
        kind = KernelOptionError if isinstance(error, ConfigError) else KernelError
        if isinstance(error, NotConstantError):
            return error if error.spans else NotConstantError(error.cause, span, remedy=error.remedy)
        return error if error.spans else kind(error.cause, span, remedy=error.remedy)
    return KernelError(f"Python failed on this at compile time: {type(error).__name__}: {error}", span)


def run_python(ctx: Context, node: ast.expr) -> object:
    """The value that Python itself gives the expression."""
    values = python_values(ctx, node)
    return ctx.group.agreed(values) if ctx.group else values[0]


def varying_python(ctx: Context, node: ast.expr) -> object:
    """As `run_python`, but a number that differs between a kernel's instances comes as an expression."""
    values = python_values(ctx, node)
    return ctx.group.varying(values) if ctx.group else values[0]


def python_values(ctx: Context, node: ast.expr) -> list[object]:
    """The value in each instance of a kernel; only one, if it does not use their ids."""
    namespace, group = _Namespace(ctx, node), ctx.group
    columns = {
        name: column
        for name in (_uses(node) if group else ())
        if group and (binding := ctx.variable(name)) and (column := group.column(binding.value))
    }
    asks_for_ids = group and any(
        getattr(part, "attr", getattr(part, "id", "")) == "get_pid" for part in ast.walk(node)
    )
    rows = list(zip(*columns.values(), *([group.points] if group and asks_for_ids else []), strict=True)) or [
        ()
    ]
    values: dict[Hashable, object] = {}
    try:
        code = _compiled(node, ctx.instance.definition.source.file)
        for row in dict.fromkeys(rows):
            namespace.update(zip(columns, row, strict=False))
            token = concurrency.INSTANCE.set(row[-1] if asks_for_ids else None)
            try:
                values[row] = plain(eval(code, namespace))
            finally:
                concurrency.INSTANCE.reset(token)
        return [values[row] for row in rows]
    except Exception as error:
        failure = python_failure(error, ctx.span(node))
        if failure is error:
            raise
        raise failure from error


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
            if isinstance(base, Annotation):
                raise KernelError(
                    "an array type has one pair of brackets", ctx.span(node), remedy="`T[M, N]`"
                )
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
