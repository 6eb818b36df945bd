"""The run-time sizes of one call: finding them, and fitting arrays to storage of the greatest shape."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from allo_like.errors import SimulationError
from allo_like.ir.build import is_op
from allo_like.ir.expr import Expr
from allo_like.ir.interpreter import Interpreter
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Extent, Parameter, Symbol
from allo_like.ir.visit import symbols_in
from allo_like.runtime.raw import Array, storage_dtype

Sizes = dict[Symbol, int]

#: In bytes. A smaller array is not why memory ran out.
_LEAST_BLAMED = 1 << 24


class Shapes:
    """The shapes that a function's arrays have for given values of its sizes."""

    def __init__(self, function: Function) -> None:
        self._function, self._extents = function, function.extents
        self._latest: tuple[object, Sizes] = None, {}
        self._evaluators: dict[Expr, Callable[[list[int]], Sequence[int]]] = {}

    def of(self, array: Buffer, sizes: Sizes) -> tuple[int, ...]:
        """A dimension whose size is not known yet is -1."""
        if not array.dynamic:
            return array.shape
        known = {dim: self._value(size, sizes) for dim, size in array.dynamic}
        return tuple(known.get(dim, extent) for dim, extent in enumerate(array.shape))

    def _value(self, size: Expr, sizes: Sizes) -> int:
        return max(self._evaluated(size, sizes), 0) if all(s in sizes for s in symbols_in(size)) else -1

    def _evaluated(self, size: Expr, sizes: Sizes) -> int:
        symbols = symbols_in(size)
        if size not in self._evaluators:
            self._evaluators[size] = Interpreter(Design({}, "")).evaluator([size], symbols)
        return self._evaluators[size]([sizes[symbol] for symbol in symbols])[0]

    def settled(self, shapes: Mapping[Any, tuple[int, ...]], given: Sizes) -> Sizes:
        """The sizes that are `given`, and those that the shapes tell. Refuses a shape that disagrees."""
        # Calls mostly repeat their shapes, and solving them takes longer than a small kernel does.
        question, sizes = self._latest
        if question != (shapes, given):
            sizes = self._checked(shapes, self.inferred(shapes, given))
            self._latest = (shapes, given), sizes
        return sizes

    def _checked(self, shapes: Mapping[Buffer, tuple[int, ...]], sizes: Sizes) -> Sizes:
        for array, shape in shapes.items():
            wanted = self.of(array, sizes)
            if shape != wanted and (len(shape) != len(wanted) or -1 not in wanted):
                raise SimulationError(
                    f"{self._title(array)} has the shape {shape}",
                    array.span,
                    remedy=f"pass an array of the shape {_shape_text(array, wanted, sizes)}",
                )
        for extent in self._extents:
            if extent not in sizes:
                cause = f"{self._function.name} needs the size {extent.name}, which no shape tells"
                raise SimulationError(cause, extent.span, remedy=f"pass `{extent.name}=...`")
        return sizes

    def _title(self, array: Buffer) -> str:
        return f"{'result' if array in self._function.results else 'argument'} {array.name}"

    def inferred(self, shapes: Mapping[Buffer, tuple[int, ...]], given: Sizes) -> Sizes:
        sizes = dict(given)
        evidence = [
            (array, size, shape[dim])
            for array, shape in shapes.items()
            if len(shape) == len(array.shape)
            for dim, size in array.dynamic
        ]
        # An empty dimension tells least: `W - 2` is empty for more than one `W`.
        evidence.sort(key=lambda entry: (not entry[2], bool(entry[1].operands)))
        for _ in evidence:
            for array, size, actual in evidence:
                if solved := self._solved(size, actual, sizes):
                    symbol, sizes[solved[0]] = solved
                    _require_inside(
                        symbol, sizes[symbol], array, f"{self._title(array)} has the shape {shapes[array]}"
                    )
        return sizes

    def _solved(self, size: Expr, actual: int, sizes: Sizes) -> tuple[Symbol, int] | None:
        """The one unknown of an extent that grows in step with it, as `2 * W + 1` and `H * W` do."""
        unknown = [symbol for symbol in symbols_in(size) if symbol not in sizes]
        if len(unknown) != 1 or not _is_proportional(size, unknown[0]):
            return None
        (symbol,) = unknown
        lo, hi = symbol.bounds or (0, 1)
        first, second = (self._evaluated(size, sizes | {symbol: at}) for at in (lo, min(lo + 1, hi)))
        return (symbol, lo + (actual - first) // (second - first)) if second != first else None


def _is_proportional(size: Expr, symbol: Symbol) -> bool:
    def holds(atom: Expr) -> bool:
        factors = [factor for factor in atom.operands if symbol in symbols_in(factor)]
        return not factors or (
            is_op(atom, Op.MUL) and len(factors) == 1 and _is_proportional(factors[0], symbol)
        )

    return all(map(holds, linear(size).terms))


def _require_inside(symbol: Symbol, value: int, array: Buffer, cause: str) -> None:
    lo, hi = symbol.bounds or (0, value)
    if not lo <= value <= hi:
        dim = next(dim for dim, size in array.dynamic if symbol in symbols_in(size))
        if not isinstance(symbol, Extent):
            raise SimulationError(cause, array.span, remedy=f"dimension {dim} takes {lo} to {hi} elements")
        raise SimulationError(
            f"{cause}, so {symbol.name} would be {value}",
            array.span,
            remedy=f"{symbol.name} goes from {lo} to {hi}: pass another shape, or change its `Dim`",
        )


def stated(
    function: Function, args: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any], Sizes]:
    """Takes the `Dim`s out of a call's arguments: keywords, or integers after the function's own."""
    extents = function.extents
    own = len(function.params) - len(extents)
    listed = list(takewhile(lambda arg: isinstance(arg, numbers.Integral), args[own : own + len(extents)]))
    given = dict(zip(extents, listed, strict=False))
    for extent in (extent for extent in extents if extent.name in keywords):
        if extent in given:
            raise SimulationError(f"{function.name} got {extent.name} twice", function.span)
        given[extent] = keywords[extent.name]
    for extent, value in given.items():
        assert extent.bounds
        if not (isinstance(value, numbers.Integral) and extent.bounds[0] <= int(value) <= extent.bounds[1]):
            remedy = "pass an integer from {} to {}, or change its `Dim`".format(*extent.bounds)
            raise SimulationError(f"the size {extent.name} is {value!r}", extent.span, remedy=remedy)
    others = {name: value for name, value in keywords.items() if all(name != e.name for e in extents)}
    return (
        (*args[:own], *args[own + len(listed) :]),
        others,
        {extent: int(value) for extent, value in given.items()},
    )


def _shape_text(array: Buffer, shape: Sequence[int], sizes: Sizes) -> str:
    """A shape that `Shapes.of` gave, and the sizes that made it so."""
    text = f"({', '.join('any' if n < 0 else str(n) for n in shape)}{',' * (len(shape) == 1)})"
    causes = [
        s for s in symbols_in(*(size for _, size in array.dynamic)) if isinstance(s, Extent) and s in sizes
    ]
    return text + f", since {' and '.join(f'{s.name} is {sizes[s]}' for s in causes)}" * bool(causes)


def too_large(params: Iterable[Parameter]) -> SimulationError | None:
    """For a call that ran out of memory, if the greatest shape of one of these arrays may be why."""
    arrays = (p for p in params if type(p) is Buffer and p.dynamic and not p.is_unbounded)
    sizes = {array: array.size * storage_dtype(array.dtype).itemsize for array in arrays}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if largest is None or sizes[largest] < _LEAST_BLAMED:
        return None
    return SimulationError(
        f"there is not enough memory for {largest.name}, which takes {sizes[largest]:,} bytes",
        largest.span,
        witness=f"C simulation and RAM ports keep its greatest shape, {largest.shape}, whatever the call's",
        remedy="lower the `max` of its `Dim`, or run on the CPU, or in Verilog with the array on `m_axi`",
    )


def padded(value: Array, param: Parameter) -> Array:
    """The array in the corner of one of the parameter's greatest shape, as on-chip storage holds it."""
    if not isinstance(param, Buffer) or not param.dynamic or param.is_unbounded or value.shape == param.shape:
        return value
    try:
        storage = np.zeros(param.shape, value.dtype)
    except MemoryError as error:
        raise too_large([param]) or error from None
    storage[tuple(map(slice, value.shape))] = value
    return storage


def crop(storage: Array, value: Array) -> None:
    """Copies back what `padded` made of `value`."""
    if storage is not value:
        value[...] = storage[tuple(map(slice, value.shape))]
