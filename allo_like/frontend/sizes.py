"""What each `Dim` means. In the top function it is a parameter; in a callee, what the caller passes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from allo_like.errors import KernelError, Span
from allo_like.frontend.values import Extents
from allo_like.ir.expr import Var
from allo_like.ir.linear import linear
from allo_like.ir.names import unused_name
from allo_like.ir.sizes import Dim, Formal, Size, most, size_expr, size_of
from allo_like.ir.stmt import Function
from allo_like.ir.substitute import Substitution
from allo_like.ir.symbols import Buffer, Extent, Symbol
from allo_like.ir.visit import all_expressions, declared_in, symbols_in

if TYPE_CHECKING:
    from allo_like.frontend.context import Context

#: The `Dim`s of one function that stand for some other size than the design's own.
Meanings = tuple[tuple[Symbol, int | Size], ...]


class DesignSizes:
    """The parameter that each `Dim` becomes. All functions share it until the design is complete."""

    def __init__(self) -> None:
        self._extents: dict[Symbol, Extent] = {}

    def extent(self, ctx: Context, formal: Symbol, span: Span) -> Extent:
        if formal not in self._extents:
            taken = {extent.name: extent for extent in self._extents.values()}
            if formal.name in taken:
                cause = f"two `Dim`s have the name {formal.name}"
                raise KernelError(cause, [span, taken[formal.name].span], remedy="give one another `name=`")
            name = formal.name if formal.name.isidentifier() else unused_name(_variable(ctx, formal), taken)
            self._extents[formal] = Extent(name, formal.dtype, span, formal.bounds)
        return self._extents[formal]

    def is_own(self, formal: Symbol, size: int | Size) -> bool:
        return formal in self._extents and size == Size(Var(self._extents[formal]))

    def with_parameters(self, function: Function) -> Function:
        """Appends the sizes that the function uses, in the order in which their `Dim`s were made."""
        if not self._extents:
            return function
        arrays = (b for b in (*function.signature, *declared_in(function.body)) if isinstance(b, Buffer))
        used = {e.symbol for e in all_expressions(function.body) if isinstance(e, Var)}
        used.update(symbols_in(*(size for array in arrays for _, size in array.dynamic)))
        in_order = (self._extents[formal] for formal in sorted(self._extents, key=lambda s: s.serial))
        return replace(function, params=(*function.params, *(e for e in in_order if e in used)))


def _variable(ctx: Context, formal: Symbol) -> str:
    """The name that the `Dim` was first given, as far as Python can tell: aliases are made further in."""
    assert isinstance(formal, Formal)
    surroundings = ctx.program.surroundings
    namespaces = (
        formal.module,
        *surroundings.callers(),
        *surroundings.namespaces(ctx.instance.definition.function),
    )
    pairs = (pair for namespace in namespaces for pair in namespace.items())
    return next((name for name, value in pairs if isinstance(value, Dim) and value.symbol is formal), "size")


def check_names(top: Function) -> None:
    """A call gives sizes by keyword."""
    for extent in top.extents:
        if clash := next((p for p in top.params if p.name == extent.name and p is not extent), None):
            cause = f"a `Dim` and a parameter both have the name {extent.name}"
            raise KernelError(cause, [extent.span, clash.span], remedy="give the `Dim` another `name=`")


def resolved(ctx: Context, size: int | Size, span: Span, meanings: Meanings | None = None) -> int | Size:
    """The size in terms of the design's parameters. `meanings` default to those of the function in `ctx`."""
    if not isinstance(size, Size):
        return size
    known = dict((ctx.region or ctx).meanings if meanings is None else meanings)
    values = {
        formal: size_expr(known[formal])
        if formal in known
        else Var(ctx.program.sizes.extent(ctx, formal, span))
        for formal in _formals(size)
    }
    return size_of(Substitution(values).expr(size.expr))


def resolved_shape(ctx: Context, shape: Extents, span: Span, meanings: Meanings | None = None) -> Extents:
    result = tuple(resolved(ctx, size, span, meanings) for size in shape)
    if any(most(size) < 1 for size in result):
        raise KernelError(f"an array cannot be empty, but an extent is {min(map(most, result))}", span)
    return result


def as_values(ctx: Context, value: object, span: Span) -> object:
    """In an expression a size is a run-time integer."""
    if isinstance(value, Size):
        size = resolved(ctx, value, span)
        return replace(size.expr, span=span) if isinstance(size, Size) else size
    if isinstance(value, tuple) and any(isinstance(item, Size) for item in value):
        return tuple(as_values(ctx, item, span) for item in value)
    return value


def _formals(size: Size) -> list[Symbol]:
    return [symbol for symbol in symbols_in(size.expr) if isinstance(symbol, Formal)]


def callee_meanings(ctx: Context, pairs: Iterable[tuple[Extents, Extents]], span: Span) -> Meanings:
    """From the shapes of a callee's parameters and arguments. Other `Dim`s mean what they do here."""
    equations = [
        (wanted, given)
        for parameter, argument in pairs
        for wanted, given in zip(parameter, argument, strict=False)
        if isinstance(wanted, Size)
    ]
    found: dict[Symbol, int | Size] = {}
    for wanted, given in sorted(equations, key=lambda pair: bool(pair[0].expr.operands)):
        if solved := _solved(wanted, given, found):
            formal, size = solved
            lo, hi = Var(formal).lo, Var(formal).hi
            if not lo <= most(size) <= hi:
                cause = f"a size of {'up to ' * isinstance(size, Size)}{most(size)} is given for a `Dim`"
                raise KernelError(f"{cause} from {lo} to {hi}", span, remedy="widen the callee's `Dim`")
            found[formal] = size
    meanings = {**dict((ctx.region or ctx).meanings), **found}
    others = (pair for pair in meanings.items() if not ctx.program.sizes.is_own(*pair))
    return tuple(sorted(others, key=lambda pair: pair[0].serial))


def _solved(
    wanted: Size, given: int | Size, found: Mapping[Symbol, int | Size]
) -> tuple[Symbol, int | Size] | None:
    """The one unknown of an extent such as `2 * W + H + 1`."""
    form = linear(Substitution({formal: size_expr(size) for formal, size in found.items()}).expr(wanted.expr))
    unknown: Sequence[Symbol] = _formals(Size(form.expr()))
    if len(unknown) != 1 or not (factor := form.terms.get(Var(unknown[0]), 0)):
        return None
    rest = form - linear(Var(unknown[0])) * factor
    if factor < 0 or _formals(Size(rest.expr())):
        return None
    return unknown[0], size_of(((linear(size_expr(given)) - rest) // factor).expr())
