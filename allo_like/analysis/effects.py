"""Which buffers a block reads and writes, through any calls."""

from collections.abc import Iterable

from allo_like.ir.build import can_fault
from allo_like.ir.expr import Expr, Load, Operation
from allo_like.ir.stmt import (
    Block,
    Call,
    Declare,
    Design,
    Fill,
    For,
    Function,
    Get,
    If,
    Print,
    Put,
    Stmt,
    Store,
    View,
    extent,
)
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import (
    declared_in,
    expressions,
    loaded_by,
    mentioned_by,
    named_buffers,
    subexpressions,
    symbols_in,
    walk,
)


def keeps_state(design: Design) -> bool:
    """Whether a call can depend on the calls before it."""
    return any(
        buffer.lifetime is Lifetime.STATEFUL
        for function in design.functions.values()
        for buffer in declared_in(function.body)
    )


class Effects:
    """A `Put` or a `Get` both reads and writes its stream. A call counts its callee's stateful buffers."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._callees: dict[str, tuple[set[Buffer], set[Buffer]]] = {}

    def reads(self, block: Iterable[Stmt]) -> set[Buffer]:
        return self.of(block)[0]

    def writes(self, block: Iterable[Stmt]) -> set[Buffer]:
        return self.of(block)[1]

    def of(self, block: Iterable[Stmt]) -> tuple[set[Buffer], set[Buffer]]:
        reads: set[Buffer] = set()
        writes: set[Buffer] = set()
        for stmt in walk(block):
            if isinstance(stmt, Declare):
                continue
            reads.update(loaded_by(*expressions(stmt)))
            match stmt:
                case Store():
                    writes.add(stmt.buffer)
                case Fill():
                    writes.add(stmt.target.buffer)
                case Put() | Get():
                    reads.add(stmt.stream)
                    writes.update(named_buffers(stmt))
                case Call():
                    signature = self.design.functions[stmt.callee].signature
                    views = [(p, a) for p, a in zip(signature, stmt.args, strict=True) if isinstance(a, View)]
                    for own, inner in zip((reads, writes), self.of_function(stmt.callee), strict=True):
                        own.update(view.buffer for param, view in views if param in inner)
                        own.update(buffer for buffer in inner if buffer.lifetime is Lifetime.STATEFUL)
        return reads, writes

    def of_function(self, name: str) -> tuple[set[Buffer], set[Buffer]]:
        if name not in self._callees:
            function = self.design.functions[name]
            self._callees[name] = (
                _declared_effects(function) if function.is_opaque else self.of(function.body)
            )
        return self._callees[name]

    def prints(self, block: Iterable[Stmt]) -> bool:
        return any(
            isinstance(stmt, Print)
            or (isinstance(stmt, Call) and self.prints(self.design.functions[stmt.callee].body))
            for stmt in walk(block)
        )


def _declared_effects(function: Function) -> tuple[set[Buffer], set[Buffer]]:
    assert function.external and function.external.cpp
    pairs = zip(function.signature, function.external.cpp.signature, strict=True)
    writes = {param for param, declared in pairs if isinstance(param, Buffer) and declared.writes}
    return {param for param in function.params if isinstance(param, Buffer)}, writes


def up_to_last_use(block: Block, buffer: Buffer) -> Block:
    """The block as far as the last statement that mentions the buffer."""
    uses = [position for position, stmt in enumerate(block) if buffer in mentioned_by(stmt)]
    return block[: uses[-1] + 1] if uses else ()


def is_total(expr: Expr) -> bool:
    """Whether the expression can be evaluated anywhere: it divides by no zero, and no subscript strays."""
    for node in subexpressions([expr]):
        if isinstance(node, Operation) and can_fault(node):
            return False
        if isinstance(node, Load) and not surely_inside(node.buffer, node.index):
            return False
    return True


def is_decided(expr: Expr, ids: Iterable[Symbol]) -> bool:
    """Whether the expression is a compile-time constant once these symbols have values."""
    tables = all(buffer.lifetime is Lifetime.CONSTANT for buffer in loaded_by(expr))
    return set(symbols_in(expr)) <= set(ids) and tables and is_total(expr)


def surely_inside(buffer: Buffer, index: tuple[Expr | None, ...]) -> bool:
    """By the subscripts' ranges alone."""
    least = buffer.shape if not buffer.dynamic else [extent(buffer, dim).lo for dim in range(len(index))]
    return all(e is None or (e.lo >= 0 and e.hi < n) for e, n in zip(index, least, strict=True))


def early_exit(loop: For, effects: Effects) -> Expr | None:
    """A condition at whose first failure the loop may stop, since the later iterations would do nothing.

    The front end writes `break` in this shape.
    """
    match loop.body:
        case (If(condition=condition, otherwise=()),) if loop.var not in symbols_in(condition):
            if not effects.writes(loop.body).isdisjoint(loaded_by(condition)):
                return condition
    return None
