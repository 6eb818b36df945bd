"""What a call means, by what is called: a built-in, an operation, a kernel, or Python at compile time."""

import ast
import builtins
import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from allo_like import concurrency, dsl, template
from allo_like.errors import KernelError, Span
from allo_like.frontend import arithmetic, arrays, streams
from allo_like.frontend.calls import call_kernel
from allo_like.frontend.constants import NotConstantError, python_failure, varying_python
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import convert, truth
from allo_like.frontend.imported import Imported, call_imported
from allo_like.frontend.instances import Callee, unwrapped
from allo_like.frontend.operations import OPERATIONS, Site
from allo_like.frontend.values import (
    Array,
    Fifos,
    Quotient,
    Region,
    Scalar,
    describe,
    is_constant,
    known,
    plain,
)
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, AlloType
from allo_like.ir.types import float32, int32

#: Python's own functions that mean one of ours on a run-time value.
_SYNONYMS: dict[object, Callable[..., Any]] = {
    builtins.abs: dsl.abs, builtins.pow: dsl.power, math.pow: dsl.power, math.fabs: dsl.abs,
    **{getattr(math, name): getattr(dsl, name) for name in dsl.__all__ if hasattr(math, name)},
}  # fmt: skip
_BUILTINS = (int, float, bool, len, min, max)
_CONCURRENT = (concurrency.get_pid, concurrency.gather, concurrency.scatter)
_HEADERS = (
    dsl.grid,
    dsl.reduction,
    template.meta_if,
    template.meta_elif,
    template.meta_else,
    template.meta_for,
)
#: How a kernel says what these functions of Python's and NumPy's do.
_SPELLINGS = {
    "sum": "a loop over `allo.reduction`",
    "round": '`allo.cast(x, int32, round="even")`',
    "floor": '`allo.cast(x, int32, round="floor")`',
    "ceil": '`-allo.cast(-x, int32, round="floor")`',
    "trunc": "`int(x)`",
    "divmod": "`a // b, a % b`",
    "maximum": "`max(a, b)`",
    "minimum": "`min(a, b)`",
    "clip": "`min(max(x, low), high)`",
    "where": "`a if condition else b`",
    "dot": "`A @ B`",
    "reshape": "`allo.view`",
    "zeros_like": "`allo.zeros(A.shape, A.dtype)`",
}

#: Evaluates a call's positional and keyword arguments, which Python does itself for a call of its own.
Arguments = Callable[[], tuple[list[object], dict[str, object]]]


def call(ctx: Context, node: ast.Call, function: object, arguments: Arguments) -> object:
    span = ctx.span(node)
    if not (callable(function) or isinstance(function, Callee | AlloType)):
        raise KernelError(f"{describe(function)} cannot be called", span)
    if any(function is header for header in _HEADERS):
        raise KernelError(f"`{ast.unparse(node.func)}` can only head a `for` or a `with`", span)
    if function is print:
        raise KernelError("`print` must be a statement of its own", span)
    if isinstance(function, Imported):
        return call_imported(ctx, function, *arguments(), span)
    if function is sum:
        return _sum(ctx, node, arguments)
    if not _is_ours(ctx, function):
        return _python_call(ctx, node)
    args, keywords = arguments()
    destination = ctx.destinations.pop(node, Destination())
    if isinstance(function, AlloType) or any(function is builtin for builtin in _BUILTINS):
        return _builtin(ctx, function, args, keywords, span)
    if callable(function) and function in _CONCURRENT:
        return _concurrent(ctx, function, args, keywords, destination, span)
    if callable(function) and function in _SYNONYMS:
        if is_constant(args) and not keywords:
            return in_python(function, args, span)
        function = _SYNONYMS[function]
    if callable(function) and function in OPERATIONS:
        return _operation(ctx, function, args, keywords, destination, span)
    if _runs_in_python(function, (*args, *keywords.values())):
        return _python_call(ctx, node)
    callee = ctx.program.callee(function)
    assert callee
    return call_kernel(ctx, callee, args, keywords, destination, span)


def _python_call(ctx: Context, node: ast.Call) -> object:
    try:
        return varying_python(ctx, node)
    except NotConstantError as error:
        name = ast.unparse(node.func)
        cause = f"`{name}` is plain Python, which runs at compile time, and {error.cause}"
        raise KernelError(cause, error.spans, remedy=_instead_of(name.rpartition(".")[2])) from None


def _sum(ctx: Context, node: ast.Call, arguments: Arguments) -> object:
    with suppress(NotConstantError):
        return varying_python(ctx, node)
    span, (args, keywords) = ctx.span(node), arguments()
    given = _bound(sum, args, keywords, span)
    items, start = given.arguments.values()
    if not isinstance(items, list | tuple):
        remedy = "add in a loop over `allo.reduction`, or write `sum(A[i] for i in range(4))` for a few"
        raise KernelError(f"`sum` takes a list, not {describe(items)}", span, remedy=remedy)
    # Adding the usual 0 to a float would cost an adder.
    terms = items if items and isinstance(start, int) and not start else [start, *items]
    return reduce(lambda a, b: mapped(ctx, Op.ADD, (a, b), span), terms)


def _instead_of(name: str) -> str:
    if name in _SPELLINGS or name in dsl.__all__:
        return f"write {_SPELLINGS.get(name, f'`allo.{name}`')}"
    return "a kernel can call the operations of `allo`, and functions whose parameters have types"


def _runs_in_python(function: object, given: tuple[object, ...]) -> bool:
    """Whether a function with annotations is a helper all the same, like `def width(T: AlloType) -> int`."""
    if isinstance(function, Callee) or not is_constant(known(given)):
        return False
    return inspect.ismethod(function) or not all(map(_is_data, given))


def _is_data(value: object) -> bool:
    return isinstance(value, Scalar | Fifos | dict | tuple) or arrays.is_array(value) or value is None


def _is_ours(ctx: Context, function: object) -> bool:
    """Whether the call is compiled. Python runs any other, now."""
    if isinstance(function, Callee | AlloType) or any(function is builtin for builtin in _BUILTINS):
        return True
    if inspect.isbuiltin(function):
        return function in _SYNONYMS
    plain_function, its_template = unwrapped(function)
    if plain_function is None:
        return False
    if plain_function.__annotations__ or its_template:
        return True
    if plain_function.__code__.co_argcount or plain_function.__name__ == "<lambda>":
        return False
    # With no parameters there is nothing to annotate; a kernel would annotate its result.
    callee = ctx.program.callee(function)
    assert callee
    return not any(isinstance(n, ast.Return) and n.value for n in ast.walk(callee.definition.node))


def _bound(
    function: Callable[..., object], args: Sequence[object], keywords: dict[str, object], span: Span
) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        remedy = f"it is `{function.__name__}({', '.join(signature.parameters)})`"
        raise KernelError(f"bad call of `{function.__name__}`: {error}", span, remedy=remedy) from None
    bound.apply_defaults()
    return bound


def _concurrent(
    ctx: Context,
    function: Callable[..., object],
    args: Sequence[object],
    keywords: dict[str, object],
    destination: Destination,
    span: Span,
) -> object:
    given = _bound(function, args, keywords, span).arguments
    if function is concurrency.gather:
        return streams.gather(ctx, given["streams"], destination, span)
    if function is concurrency.scatter:
        streams.scatter(ctx, given["buffer"], given["streams"], span)
        return None
    if ctx.group is None:
        remedy = "call it in the `@df.kernel` itself, and pass the ids on as arguments"
        raise KernelError("only a kernel of a region has ids", span, remedy=remedy)
    return ctx.group.pids if len(ctx.group.pids) > 1 else ctx.group.pids[0]


def _operation(
    ctx: Context,
    function: Callable[..., object],
    args: Sequence[object],
    keywords: dict[str, object],
    destination: Destination,
    span: Span,
) -> object:
    bound = _bound(function, args, keywords, span)
    label = bound.arguments.pop("name", None)
    if not isinstance(label, str | None):
        raise KernelError(f"an operation's name is a string, not {describe(label)}", span)
    site = Site(ctx, span, function.__name__, destination, label or "")
    return OPERATIONS[function](site, *bound.arguments.values())


def _builtin(
    ctx: Context, function: Any, args: Sequence[object], keywords: dict[str, object], span: Span
) -> object:
    name = getattr(function, "__name__", function)
    if keywords:
        raise KernelError(f"`{name}` takes no keyword arguments in a kernel", span)
    if function is int:
        args = [
            known(arg) if isinstance(arg, Quotient) and isinstance(arg.value, int) else arg for arg in args
        ]
    if is_constant(args) and callable(function):
        return in_python(function, args, span)
    if function is min or function is max:
        items = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
        if not items or (items is args and len(items) < 2):
            raise KernelError(f"`{name}` takes two or more values", span, remedy="reduce an array in a loop")
        return reduce(lambda a, b: mapped(ctx, Op.MIN if function is min else Op.MAX, (a, b), span), items)
    if len(args) != 1:
        raise KernelError(f"`{name}` takes one argument, not {len(args)}", span)
    if function is len:
        if isinstance(args[0], tuple | list):
            return len(args[0])
        array = args[0] if isinstance(args[0], Array) else arrays.as_array(ctx, args[0], span)
        return (array.length if isinstance(array, Region) else None) or array.shape[0]
    if function is bool or function == BOOL:
        return truth(args[0], span)
    dtype = {int: int32, float: float32}.get(function, function)
    return arrays.elementwise(ctx, lambda value: convert(value, dtype, span), args, span)


def in_python(function: Callable[..., object], args: Sequence[object], span: Span) -> object:
    try:
        return plain(function(*args))
    except Exception as error:
        raise python_failure(error, span) from error


def mapped(ctx: Context, op: Op, operands: Sequence[object], span: Span) -> object:
    return arrays.elementwise(ctx, lambda *values: arithmetic.apply(op, values, span), operands, span)
