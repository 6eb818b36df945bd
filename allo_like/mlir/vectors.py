"""An unrolled loop around one store, as operations on vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from allo_like.analysis.effects import is_total
from allo_like.analysis.trips import constant_trips
from allo_like.ir.build import can_fault, is_op
from allo_like.ir.expr import Apply, Expr, Load, Operation, Var
from allo_like.ir.linear import Linear, differ, is_affine, linear, step_along
from allo_like.ir.ops import Op
from allo_like.ir.stmt import For, Stmt, Store
from allo_like.ir.substitute import Substitution, tidy
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import subexpressions, symbols_in
from allo_like.mlir.expressions import Expressions
from allo_like.mlir.types import WORD, is_half, scalar_type, width_of

_MOST_LANES = 64


def has_vector_form(stmt: Stmt, var: Symbol) -> bool:
    """Whether it is a store that cannot fault, and that vectors with a lane for each `var` can do all of."""
    if not isinstance(stmt, Store) or not all(map(is_affine, stmt.index)):
        return False

    def is_plain(expr: Expr) -> bool:
        if isinstance(expr, Operation) and (can_fault(expr) or expr.op is Op.REVERSE):
            return False
        if is_op(expr, Op.SELECT) and var in symbols_in(expr.operands[0]):
            # An arm may read what is there only under the condition, and all lanes compute both.
            return all(map(is_total, expr.operands[1:]))
        if isinstance(expr, Load) and not all(map(is_affine, expr.index)):
            return False
        narrow = not expr.is_integer or width_of(expr) <= WORD
        return (
            narrow and not isinstance(expr, Apply) and not is_half(expr.dtype) and expr.dtype.bits <= 2 * WORD
        )

    return stmt.buffer.dtype.bits <= WORD and all(map(is_plain, subexpressions([stmt.value])))


def is_adjacent(index: tuple[Expr, ...], var: Symbol) -> bool:
    """Whether each step of `var` goes to the next element of a row."""
    return [step_along(subscript, var) for subscript in index] == [*[0] * (len(index) - 1), 1]


def as_vector(loop: For) -> Store | None:
    """The loop's store, if doing all its reads and then all its writes is the same as running the loop."""
    match loop.body:
        case (Store() as store,) if loop.unroll == 0 and 1 < (constant_trips(loop) or 0) <= _MOST_LANES:
            own = [
                e for e in subexpressions([store.value]) if isinstance(e, Load) and e.buffer is store.buffer
            ]
            apart = all(_keeps_to_its_lane(store.index, load.index, loop.var) for load in own)
            distinct = any(step_along(subscript, loop.var) for subscript in store.index)
            return store if apart and distinct and has_vector_form(store, loop.var) else None
    return None


def _keeps_to_its_lane(written: tuple[Expr, ...], read: tuple[Expr, ...], var: Symbol) -> bool:
    return any(
        (linear(a) == linear(b) and step_along(a, var))
        or (var not in symbols_in(a, b) and differ((a,), (b,)))
        for a, b in zip(written, read, strict=True)
    )


def store_vectors(scalars: Expressions, loop: For, store: Store) -> None:
    """In pieces whose lengths are powers of two: LLVM takes any other vector apart around a loop."""
    count, first = constant_trips(loop) or 0, linear(loop.start)
    for lanes in (1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1):
        _Vectors(scalars, loop.var, first, lanes).store(store)
        first += lanes


class _Vectors(Expressions):
    """Every value has a lane for each iteration. What they all share is worked out once, by `scalars`."""

    def __init__(self, scalars: Expressions, var: Symbol, first: Linear, lanes: int) -> None:
        super().__init__(scalars.shared, scalars.out)
        self._scalars, self._var, self._first, self._lanes = scalars, var, first, lanes

    def _type(self, element: str) -> str:
        return f"vector<{self._lanes}x{element}>"

    def _number(self, value: int, width: int) -> str:
        return self._spread(self.out.integer(value, width), f"i{width}")

    def _spread(self, scalar: str, element: str) -> str:
        return self.out.value(f"vector.broadcast {scalar} : {element} to {self._type(element)}")

    def _chosen(self, condition: str, yes: str, no: str, of_type: str) -> str:
        return self.out.value(f"arith.select {condition}, {yes}, {no} : {self._type('i1')}, {of_type}")

    @contextmanager
    def _branch(self, opening: str, closing: str = "}") -> Iterator[None]:
        with self._scalars.scope(), super()._branch(opening, closing):
            yield

    def _select(self, node: Operation, arm: Callable[[Expr], str], of_type: str) -> str:
        if self._is_shared(node.args[0]):
            return self._either(self._scalars.condition(node.args[0]), node, arm, of_type)
        return super()._select(node, arm, of_type)

    def _is_shared(self, expr: Expr) -> bool:
        return self._var not in symbols_in(expr)

    def _at(self, lane: int, expr: Expr) -> Expr:
        return Substitution({self._var: (self._first + lane).expr()}).expr(expr)

    def _real(self, expr: Expr, of_type: str) -> str:
        if self._is_shared(expr):
            return self._spread(self._scalars.real(expr), scalar_type(expr.dtype))
        return super()._real(expr, of_type)

    def _integer(self, expr: Expr, width: int) -> str:
        if self._is_shared(expr):
            return self._spread(self._scalars.integer(expr, width), f"i{width}")
        if isinstance(expr, Var):
            lanes = (self._scalars.integer(self._at(lane, expr), width) for lane in range(self._lanes))
            return self._joined(list(lanes), f"i{width}")
        return super()._integer(expr, width)

    def _joined(self, lanes: list[str], element: str) -> str:
        return self.out.value(f"vector.from_elements {', '.join(lanes)} : {self._type(element)}")

    def _place(self, buffer: Buffer, index: tuple[Expr, ...], lane: int) -> tuple[str, str]:
        at = (e if self._is_shared(e) else self._at(lane, e) for e in index)
        return self._scalars.element(buffer, tuple(map(tidy, at)))

    def _fetched(self, expr: Var | Load | Apply) -> str:
        assert isinstance(expr, Load)
        element = scalar_type(expr.dtype)
        if is_adjacent(expr.index, self._var):
            dialect, place = self._place(expr.buffer, expr.index, 0)
            return self.out.value(f"{_WHOLE[dialect]}load {place}, {self._type(element)}")
        places = (self._place(expr.buffer, expr.index, lane) for lane in range(self._lanes))
        return self._joined([self.out.value("{}.load {}".format(*place)) for place in places], element)

    def store(self, store: Store) -> None:
        value, element = self.stored(store.value), scalar_type(store.buffer.dtype)
        if is_adjacent(store.index, self._var):
            dialect, place = self._place(store.buffer, store.index, 0)
            self.out.line(f"{_WHOLE[dialect]}store {value}, {place}, {self._type(element)}")
            return
        for lane in range(self._lanes):
            item = self.out.value(f"vector.extract {value}[{lane}] : {element} from {self._type(element)}")
            dialect, place = self._place(store.buffer, store.index, lane)
            self.out.line(f"{dialect}.store {item}, {place}")


#: How the operation on a whole vector starts, by the dialect that can reach its first element.
_WHOLE = {"affine": "affine.vector_", "memref": "vector."}
