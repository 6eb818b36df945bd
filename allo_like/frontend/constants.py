"""Python that runs at compile time: constant expressions and annotations."""

import ast
import builtins
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType

from allo_like.errors import AlloError, ConfigError, KernelError, Span
from allo_like.frontend.context import Context
from allo_like.frontend.values import Region, Shape, checked_shape, describe, is_constant, known, plain
from allo_like.ir.scalars import BOOL, AlloType, Annotation
from allo_like.ir.symbols import UNBOUNDED
from allo_like.ir.types import ConstExpr, Stateful, float32, int32
from allo_like.memory import Memory

_PYTHON_TYPES = ((int, int32), (float, float32), (bool, BOOL))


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

    def __len__(self) -> int:
        shape = self.shape
        assert isinstance(shape, tuple)
        return int(shape[0])


def _not_constant(name: str, span: Span) -> KernelError:
    remedy = "only globals, template parameters, `ConstExpr`s and `meta_for` variables can be used here"
    return NotConstantError(f"`{name}` is not known at compile time", span, remedy=remedy)


class _Namespace(dict[str, object]):
    def __init__(self, ctx: Context, node: ast.expr) -> None:
        super().__init__(__builtins__=builtins)
        self._ctx, self._node = ctx, node

    def __missing__(self, name: str) -> object:
        uses = _uses(self._node)[name]
        span = self._ctx.span(uses[0][0])
        value = self._ctx.lookup(name, span)
        if is_constant(known(value)):
            return known(value)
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


@lru_cache(maxsize=4096)
def _compiled(node: ast.expr, file: str) -> CodeType:
    return compile(ast.Expression(node), file, "eval", dont_inherit=True)


def python_failure(error: Exception, span: Span) -> AlloError:
    """An exception of the user's own compile-time Python, at the kernel's line."""
    if isinstance(error, AlloError):
        kind = KernelOptionError if isinstance(error, ConfigError) else KernelError
        return error if error.spans else kind(error.cause, span, remedy=error.remedy)
    return KernelError(f"Python failed on this at compile time: {type(error).__name__}: {error}", span)


def run_python(ctx: Context, node: ast.expr) -> object:
    """The value that Python itself gives the expression."""
    try:
        return plain(eval(_compiled(node, ctx.instance.definition.source.file), _Namespace(ctx, node)))
    except Exception as error:
        failure = python_failure(error, ctx.span(node))
        if failure is error:
            raise
        raise failure from error


@dataclass(frozen=True)
class Declared:
    """A checked annotation. `T[...]` has the shape `(UNBOUNDED,)`."""

    dtype: AlloType
    shape: Shape = ()
    memory: Memory | None = None
    stateful: bool = False
    constant: bool = False


def annotation(ctx: Context, node: ast.expr, any_length: bool = False) -> Declared:
    return declared(annotation_value(ctx, node), ctx.span(node), any_length)


def annotation_value(ctx: Context, node: ast.expr) -> object:
    """As `run_python`, but quotes are looked through, and `int`, `float` and `bool` take shapes."""
    match node:
        case ast.Constant(value=str(text)):
            return annotation_value(ctx, _unquoted(text, node, ctx.span(node)))
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            return tuple(annotation_value(ctx, part) for part in parts)
        case ast.BinOp(op=ast.MatMult()):
            left = _annotation(annotation_value(ctx, node.left), ctx.span(node.left))
            return left @ run_python(ctx, node.right)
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


def declared(value: object, span: Span, any_length: bool = False) -> Declared:
    if isinstance(value, ConstExpr):
        return replace(declared(value.of, span), constant=True)
    written = _annotation(value, span)
    if any(extent is Ellipsis for extent in written.shape):
        if not any_length or len(written.shape) > 1:
            raise KernelError(
                "only a 1-D parameter can have a run-time length", span, remedy="give the extents"
            )
        result = Declared(written.dtype, (UNBOUNDED,))
    else:
        result = Declared(written.dtype, checked_shape(written.shape, span))
    for qualifier in written.qualifiers:
        if qualifier is Stateful:
            result = replace(result, stateful=True)
        elif isinstance(qualifier, Memory) and result.memory is None:
            result = replace(result, memory=qualifier)
        else:
            raise KernelError(f"`@` takes `Stateful` or one `Memory(...)`, not {describe(qualifier)}", span)
    return result
