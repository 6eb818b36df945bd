"""Python that runs at compile time."""

import ast
import builtins
import copy
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any

from allo_like import concurrency
from allo_like.errors import AlloError, ConfigError, KernelError, Span
from allo_like.frontend.context import Context
from allo_like.frontend.values import (
    Region,
    is_constant,
    plain,
    sized,
)
from allo_like.ir.sizes import Size

_TESTS = ast.Compare | ast.BoolOp | ast.IfExp | ast.Not

#: What one instance gives an expression: its ids, if that calls `get_pid`, and the values of some names.
_Case = tuple[tuple[int, ...] | None, tuple[object, ...]]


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
        super().__init__(__builtins__=builtins, __decided__=decided, __islice__=islice)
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
    if not isinstance(error, AlloError):
        return KernelError(f"Python failed on this at compile time: {type(error).__name__}: {error}", span)
    if error.spans:
        return error
    if isinstance(error, NotConstantError):
        return NotConstantError(error.cause, span, remedy=error.remedy)
    kind = KernelOptionError if isinstance(error, ConfigError) else KernelError
    return kind(error.cause, span, remedy=error.remedy)


def run_python(ctx: Context, node: ast.expr) -> object:
    """The value that Python itself gives the expression."""
    values = python_values(ctx, node)
    return ctx.group.agreed(values) if ctx.group else values[0]


def first_items(ctx: Context, items: ast.GeneratorExp, most: int) -> list[Any]:
    """Python stops after `most`, however many the generator has."""
    head = ast.Call(ast.Name("__islice__", ast.Load()), [items, ast.Constant(most)], [])
    listed = ast.copy_location(ast.List([ast.Starred(head, ast.Load())], ast.Load()), items)
    found = run_python(ctx, ast.fix_missing_locations(listed))
    assert isinstance(found, list)
    return found


def varying_python(ctx: Context, node: ast.expr) -> object:
    """As `run_python`, but a number that differs between a kernel's instances comes as an expression."""
    values = python_values(ctx, node)
    return ctx.group.varying(values) if ctx.group else values[0]


def python_values(ctx: Context, node: ast.expr) -> list[object]:
    """The value in each instance of a kernel; only one, if it does not use their ids."""
    namespace = _Namespace(ctx, node)
    names, cases = _cases(ctx, node)
    values: dict[_Case, object] = {}
    try:
        code = _compiled(node, ctx.instance.definition.source.file)
        for case in dict.fromkeys(cases):
            point, varying = case
            namespace.update(zip(names, varying, strict=True))
            token = concurrency.INSTANCE.set(point)
            try:
                values[case] = plain(eval(code, namespace))
            finally:
                concurrency.INSTANCE.reset(token)
    except Exception as error:
        failure = python_failure(error, ctx.span(node))
        if failure is error:
            raise
        raise failure from error
    return [values[case] for case in cases]


def _cases(ctx: Context, node: ast.expr) -> tuple[list[str], list[_Case]]:
    """The expression's names that differ between a kernel's instances, and a case for each instance."""
    if not (group := ctx.group):
        return [], [(None, ())]
    bindings = {name: binding for name in _uses(node) if (binding := ctx.variable(name))}
    columns = {name: column for name, binding in bindings.items() if (column := group.column(binding.value))}
    asks_for_ids = any(getattr(part, "attr", getattr(part, "id", "")) == "get_pid" for part in ast.walk(node))
    if not (columns or asks_for_ids):
        return [], [(None, ())]
    rows = zip(group.points, *columns.values(), strict=True)
    return list(columns), [(point if asks_for_ids else None, tuple(varying)) for point, *varying in rows]
