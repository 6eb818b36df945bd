"""Calls of functions that come as finished IR and not as Python: IP modules and intrinsics."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import permutations

from allo_like.errors import KernelError, Span
from allo_like.frontend import arrays
from allo_like.frontend.calls import returned
from allo_like.frontend.context import Context
from allo_like.frontend.conversions import convert
from allo_like.frontend.values import Array, Fifos, Region, Shape, checked_shape, describe, type_text
from allo_like.ir.expr import Expr
from allo_like.ir.linear import linear
from allo_like.ir.sizes import most
from allo_like.ir.stmt import Call, Function, View
from allo_like.ir.symbols import Buffer, Lifetime, Stream, Symbol


class Imported(ABC):
    name: str
    param_names: tuple[str, ...]

    @abstractmethod
    def function_for(self, shapes: tuple[Shape, ...]) -> Function:
        """For arguments of these shapes. It calls nothing, and is the same object for the same signature."""

    @abstractmethod
    def __call__(self, *args: object, **kwargs: object) -> object:
        """From Python."""

    def in_order(self, args: Sequence[object], keywords: Mapping[str, object]) -> list[object] | None:
        """One value for each parameter, if that is what was given."""
        rest = self.param_names[len(args) :]
        if len(args) > len(self.param_names) or set(keywords) != set(rest):
            return None
        return [*args, *(keywords[name] for name in rest)]

    @property
    def usage(self) -> str:
        return f"it is `{self.name}({', '.join(self.param_names)})`"


def call_imported(
    ctx: Context, callee: Imported, args: Sequence[object], keywords: Mapping[str, object], span: Span
) -> object:
    given = callee.in_order(args, keywords)
    if given is None:
        raise KernelError(f"`{callee.name}` is given the wrong arguments", span, remedy=callee.usage)
    given = [arrays.operand(ctx, value, span) for value in given]
    shapes = tuple(checked_shape(value.shape, span) if isinstance(value, Array) else () for value in given)
    function = ctx.program.imported(callee.function_for(shapes))
    _, writes = ctx.program.effects.of_function(function.name)
    passed: list[Expr | View] = []
    copied_back: list[tuple[Region, Region]] = []
    regions: list[tuple[Buffer, Region]] = []
    for param, value, shape in zip(function.params, given, shapes, strict=True):
        if isinstance(param, Stream):
            passed.append(_stream(callee, param, value, span))
            continue
        _check_argument(callee, param, value, shape, param in writes, span)
        if isinstance(param, Symbol):
            passed.append(convert(value, param.dtype, span))
            continue
        assert isinstance(value, Array)
        if isinstance(value, Region):
            regions.append((param, value))
        view = _in_place(value, param, param in writes)
        if view is None:
            copy = arrays.stored(ctx, value, span, param.dtype)
            view = View.of(copy.buffer)
            if (
                param in writes
                and isinstance(value, Region)
                and value.buffer.lifetime is not Lifetime.CONSTANT
            ):
                copied_back.append((value, copy))
        passed.append(view)
    _require_apart(callee, regions, writes, span)
    results = [ctx.temporary(f"{function.name}_result", r.dtype, r.shape, span) for r in function.results]
    ctx.emit(Call(function.name, (*passed, *(View.of(result.buffer) for result in results)), span=span))
    for target, copy in copied_back:
        arrays.assign(ctx, target, copy, span)
    return returned(results)


def _check_argument(
    callee: Imported, param: Buffer | Symbol, value: object, shape: Shape, written: bool, span: Span
) -> None:
    wanted = param.shape if isinstance(param, Buffer) else ()
    if shape != wanted or (isinstance(param, Buffer) and not shape):
        expected = type_text(param.dtype, wanted) if wanted or shape else f"an array of {param.dtype}"
        cause = f"the parameter `{param.name}` of `{callee.name}` is {expected}"
        raise KernelError(f"{cause}, but it is given {describe(value)}", span)
    if written and isinstance(value, Region) and value.dtype != param.dtype:
        cause = f"`{callee.name}` may write an array of {param.dtype}, but is given one of {value.dtype}"
        raise KernelError(cause, span, remedy="give both the same element type")


def _stream(callee: Imported, param: Stream, value: object, span: Span) -> View:
    assert param.item
    wanted = (param.item, param.block, (), "")
    if (
        isinstance(value, Fifos)
        and (value.dtype, value.block, value.region.shape, value.stream.register) == wanted
    ):
        return View(value.stream, value.region.origin)
    cause = (
        f"the parameter `{param.name}` of `{callee.name}` is a stream of {type_text(param.item, param.block)}"
    )
    raise KernelError(f"{cause}, but it is given {describe(value)}", span)


def _in_place(value: object, param: Buffer, written: bool) -> View | None:
    if not isinstance(value, Region) or value.dtype != param.dtype:
        return None
    return None if written and value.buffer.lifetime is Lifetime.CONSTANT else value.view()


def _require_apart(
    callee: Imported, regions: list[tuple[Buffer, Region]], writes: set[Buffer], span: Span
) -> None:
    for (param, region), (other, beside) in permutations(regions, 2):
        if param in writes and region.buffer is beside.buffer and not _disjoint(region, beside):
            raise KernelError(
                f"`{callee.name}` may write `{param.name}`, which may overlap `{other.name}`",
                span,
                remedy="pass a copy for one of them, or declare both `const` if neither is written",
            )


def _disjoint(a: Region, b: Region) -> bool:
    for dim, (first, second) in enumerate(zip(a.origin, b.origin, strict=True)):
        gap = linear(first) - linear(second)
        ours, theirs = ([0, *(x.step * (most(x.size) - 1) for x in r.axes if x.dim == dim)] for r in (a, b))
        if gap.lo + min(ours) > max(theirs) or gap.hi + max(ours) < min(theirs):
            return True
    return False
