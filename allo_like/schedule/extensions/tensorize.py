"""`tensorize`: a call of an intrinsic in the place of a nest that does the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from allo_like.errors import ScheduleError
from allo_like.frontend.imported import Imported
from allo_like.ir.build import cast, exact, loop_nest
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import Linear, linear
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, Stmt, Store, View
from allo_like.ir.substitute import cloned, inline_calls
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import transform
from allo_like.schedule.extensions.matching import Matcher, Window
from allo_like.schedule.extensions.symbolic import load_of
from allo_like.schedule.handles import Cursor, buffers_of


def tensorize(at: Cursor, intrinsic: object) -> Design:
    """An intrinsic of scalars alone may also take the place of the loop's body."""
    function = getattr(intrinsic, "function", None) if isinstance(intrinsic, Imported) else None
    if function is None:
        raise ScheduleError(
            f"tensorize takes an intrinsic, not {getattr(intrinsic, '__name__', intrinsic)!r}",
            at.loop.span,
            remedy="make one from a kernel that says what it computes: allo.Intrinsic(kernel)",
        )
    callee = cloned(function, unused_name(function.name, at.design.functions))
    at = replace(at, design=at.design.with_functions(callee))
    try:
        return at.replaced_by(*_Replacement(at, (at.loop,), callee, function).block())
    except ScheduleError:
        if any(isinstance(param, Buffer) and param.shape for param in callee.signature):
            raise
    return at.replaced_by(replace(at.loop, body=_Replacement(at, at.loop.body, callee, function).block()))


class _Replacement:
    def __init__(self, at: Cursor, nest: Block, callee: Function, intrinsic: Function) -> None:
        matcher = Matcher(inline_calls(at.design, nest), at.loop, intrinsic)
        self._pairing, self._model = matcher.pairing(), matcher.model
        self._written = {buffer for buffer, _ in self._model.outputs}
        self._callee, self._span = callee, at.loop.span
        self._taken = [buffer.name for buffer in buffers_of(at.function)]
        self._before: list[Stmt] = []
        self._after: list[Stmt] = []

    def block(self) -> Block:
        args: list[Expr | View] = []
        for param, given in self._pairing.items():
            if isinstance(given, Window):
                assert isinstance(param, Buffer)
                args.append(self._view(param, given) or self._tile(param, given))
            else:
                args.append(given)
        return (*self._before, Call(self._callee.name, tuple(args), span=self._span), *self._after)

    def _view(self, param: Buffer, window: Window) -> View | None:
        """The window itself, if it is whole trailing dimensions that no other operand can disturb."""
        buffer, rank = window.buffer, len(window.buffer.shape)
        fixed = rank - len(param.shape)
        sharers = [
            p for p, other in self._pairing.items() if isinstance(other, Window) and other.buffer is buffer
        ]
        is_plain = not (
            buffer.banking or buffer.packing or buffer.dynamic or buffer.lifetime is Lifetime.CONSTANT
        )
        is_whole = (
            fixed >= 0
            and (buffer.dtype, buffer.shape[fixed:]) == (param.dtype, param.shape)
            and window.origin[fixed:] == (Linear({}),) * len(param.shape)
            and window.strides == tuple(tuple(int(d == n) for d in range(rank)) for n in range(fixed, rank))
        )
        is_alone = len(sharers) == 1 or self._written.isdisjoint(sharers)
        if param.shape and window.use == "plain" and is_plain and is_whole and is_alone:
            return View.of(buffer, *(subscript.expr(self._span) for subscript in window.origin[:fixed]))
        return None

    def _tile(self, param: Buffer, window: Window) -> View:
        span, name = self._span, unused_name(f"{param.name}_tile", self._taken)
        self._taken.append(name)
        tile = Buffer(name, param.dtype, param.shape, span)

        def outside(index: tuple[Expr, ...]) -> Load:
            return load_of(window.element([linear(subscript) for subscript in index]), span)

        def inward(index: tuple[Expr, ...]) -> Block:
            value = Const(0, tile.dtype) if window.use == "zeros" else cast(outside(index), tile.dtype)
            return (Store(tile, index, value, span=span),)

        def outward(index: tuple[Expr, ...]) -> Block:
            target, answer = outside(index), Load(tile, index, span=span)
            value = (
                cast(exact(Op.ADD, target, answer, span=span), tile.dtype)
                if window.use == "added"
                else answer
            )
            return (Store(target.buffer, target.index, value, span=span),)

        self._before.append(Declare(tile, span=span))
        overwritten = sum(e[0] is param and e not in self._model.inputs for e in self._model.outputs)
        if overwritten < param.size:
            self._before += self._copy(tile, "in", inward)
        if param in self._written:
            self._after += self._copy(tile, "out", outward)
        return View.of(tile)

    def _copy(self, tile: Buffer, way: str, move: Callable[[tuple[Expr, ...]], Block]) -> Block:
        names = [f"{tile.name}_{way}{dim}" for dim in range(len(tile.shape))]
        nest = loop_nest(names, tile.shape, move, self._span)
        if not (self._callee.external and self._callee.external.verilog):
            return nest
        # A module takes all elements at once, so the tile is only wires, and the loop around it a pipeline.
        return transform(nest, lambda stmt: replace(stmt, unroll=0) if isinstance(stmt, For) else stmt)
