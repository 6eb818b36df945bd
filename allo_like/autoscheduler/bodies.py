"""What one iteration of a nest computes and touches, and which loops each part of that moves with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from allo_like.analysis.updates import is_fused_sum, update_operator
from allo_like.hardware.devices import Area
from allo_like.hardware.fused import fused_sum_cost
from allo_like.hardware.operators import Costs, OperatorCost
from allo_like.hardware.widths import used_bits
from allo_like.ir.build import negation, select
from allo_like.ir.expr import Apply, Expr, Load, Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Block, Declare, Fill, For, If, Store
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import expressions, loaded_by, subexpressions, symbols_in, transform_expr
from allo_like.schedule.loops.sums import Term, grouped, terms_of


@dataclass(frozen=True)
class Operator:
    cost: OperatorCost
    #: Unrolling one of these loops copies it. The lanes of any other share it.
    moves_with: frozenset[Symbol]


@dataclass
class Reference:
    """The reads, or the writes, of one array whose subscripts differ only by constants."""

    buffer: Buffer
    writes: bool
    #: For each dimension, without the constant.
    subscripts: tuple[Linear, ...]
    offsets: set[tuple[int, ...]] = field(default_factory=set)

    def strides(self, dim: int) -> dict[Symbol, int]:
        terms = self.subscripts[dim].terms.items()
        return {atom.symbol: abs(factor) for atom, factor in terms if isinstance(atom, Var)}

    def others(self, dim: int) -> dict[Expr, int]:
        """The terms of a subscript that are not plain symbols."""
        return {atom: abs(n) for atom, n in self.subscripts[dim].terms.items() if not isinstance(atom, Var)}

    def spread(self, dim: int) -> int:
        return max(offset[dim] for offset in self.offsets) - min(offset[dim] for offset in self.offsets)

    @property
    def symbols(self) -> list[Symbol]:
        return symbols_in(*(atom for subscript in self.subscripts for atom in subscript.terms))


@dataclass(frozen=True, eq=False)
class Statement:
    """A statement in which each named value stands in the place of its name."""

    loops: tuple[For, ...]
    conditions: tuple[Expr, ...]
    operands: tuple[Expr, ...]
    store: Store | None = None

    @property
    def roots(self) -> tuple[Expr, ...]:
        return (*self.conditions, *self.operands)


@dataclass(frozen=True, eq=False)
class Sum:
    """A float update that `fuse_sum` would accept."""

    store: Store
    dtype: Float
    loops: tuple[For, ...]
    terms: list[Term]
    #: From the sum to its next value, as it is written.
    cycles: float
    #: What it takes besides its factors: as it is written, and beside the fused units.
    plain: list[Operator]
    fused: list[Operator]

    @property
    def groups(self) -> dict[tuple[Expr | None, int], list[Term]]:
        return grouped(self.terms)


class Body:
    def __init__(self, block: Block, costs: Costs) -> None:
        self.statements: list[Statement] = []
        #: Each local of the block, and the loops around its declaration.
        self.locals: dict[Buffer, tuple[For, ...]] = {}
        self._costs = costs
        self._kept: set[Buffer] = set()
        self._find_locals(block, ())
        self._walk(block, (), (), {})
        self.stores = [(statement, statement.store) for statement in self.statements if statement.store]
        self.written = list(dict.fromkeys(store.buffer for _, store in self.stores))
        self._cost = costs.of_values(used_bits(root for s in self.statements for root in s.roots))
        for _, store in self.stores:
            self._cost |= _fused_units(store, costs)
        found = ((statement, self._sum(statement, store)) for statement, store in self.stores)
        sums = {statement: total for statement, total in found if total}
        self.sums = list(sums.values())
        self.operators = self._common_operators(sums)
        self.references = self._references()
        #: Cycles from the loads to the last store.
        self.depth = max((self.delay(s.roots, None) for s in self.statements), default=0.0)

    def _find_locals(self, block: Block, loops: tuple[For, ...]) -> None:
        """A scalar is just a name for a value unless a loop inside its scope sets it."""
        for stmt in block:
            if isinstance(stmt, Declare) and stmt.buffer.lifetime is Lifetime.LOCAL:
                self.locals[stmt.buffer] = loops
            elif isinstance(stmt, Store) and (stmt.index or self.locals.get(stmt.buffer) != loops):
                self._kept.add(stmt.buffer)
            elif isinstance(stmt, For):
                self._find_locals(stmt.body, (*loops, stmt))
            elif isinstance(stmt, If):
                self._find_locals((*stmt.then, *stmt.otherwise), loops)

    def _walk(
        self, block: Block, loops: tuple[For, ...], conditions: tuple[Expr, ...], values: dict[Expr, Expr]
    ) -> None:
        def named(expr: Expr) -> Expr:
            return transform_expr(expr, lambda node: values.get(node, node)) if values else expr

        for stmt in block:
            if isinstance(stmt, For):
                self._walk(stmt.body, (*loops, stmt), conditions, values)
            elif isinstance(stmt, If):
                taken, then, otherwise = named(stmt.condition), dict(values), dict(values)
                self._walk(stmt.then, loops, (*conditions, taken), then)
                self._walk(stmt.otherwise, loops, (*conditions, negation(taken)), otherwise)
                for name in {**then, **otherwise}:
                    yes, no = then.get(name, name), otherwise.get(name, name)
                    values[name] = yes if yes is no else select(taken, yes, no)
            elif isinstance(stmt, Store) and stmt.buffer not in self._kept:
                values[Load(stmt.buffer)] = named(stmt.value)
            elif isinstance(stmt, Store):
                store = replace(stmt, index=tuple(map(named, stmt.index)), value=named(stmt.value))
                self.statements.append(Statement(loops, conditions, expressions(store), store))
            elif not isinstance(stmt, Declare | Fill):
                self.statements.append(Statement(loops, conditions, tuple(map(named, expressions(stmt)))))

    def _sum(self, statement: Statement, store: Store) -> Sum | None:
        dtype, own = store.buffer.dtype, symbols_in(*store.index)
        inside = statement.loops[len(self.locals.get(store.buffer, ())) :]
        carriers = [loop for loop in inside if loop.var not in own]
        if not isinstance(dtype, Float) or update_operator(store) is not Op.ADD or is_fused_sum(store):
            return None
        if not carriers or not carriers[-1].reduction:
            return None
        terms = terms_of(store, carriers[-1].var)
        factors = [factor for term in terms for factor in (*term.factors, *filter(None, [term.scale]))]
        others = [s for s in self.statements if s is not statement and carriers[-1] in s.loops]
        changed = {other.store.buffer for other in others if other.store}
        is_seen = store.buffer in {*changed, *loaded_by(*(root for other in others for root in other.roots))}
        if is_seen or not changed.isdisjoint(loaded_by(*factors, *statement.conditions)):
            return None
        self._cost = self._costs.of_values(used_bits(factors)) | self._cost
        plain, fused = (self._operators(statement, roots) for roots in ([store.value], factors))
        only_plain, only_fused = (
            [operator for key, operator in ours.items() if key not in theirs]
            for ours, theirs in ((plain, fused), (fused, plain))
        )
        return Sum(
            store,
            dtype,
            statement.loops,
            terms,
            self.delay([store.value], store.buffer),
            only_plain,
            only_fused,
        )

    def _common_operators(self, sums: dict[Statement, Sum]) -> list[Operator]:
        found: dict[tuple[Expr, frozenset[Symbol]], Operator] = {}
        for statement in self.statements:
            operators = self._operators(statement, statement.roots)
            own = {id(operator.cost) for operator in sums[statement].plain} if statement in sums else set()
            found |= {key: operator for key, operator in operators.items() if id(operator.cost) not in own}
        return list(found.values())

    def _operators(
        self, statement: Statement, roots: Iterable[Expr]
    ) -> dict[tuple[Expr, frozenset[Symbol]], Operator]:
        """Affine subscripts and bounds are left out, since counters give them."""
        every_loop = frozenset(loop.var for loop in statement.loops)
        moves: dict[Expr, frozenset[Symbol]] = {}
        from_data: set[Expr] = set()
        for value in subexpressions(roots):
            own = {value.symbol} & every_loop if isinstance(value, Var) else set()
            changes = isinstance(value, Load) and value.buffer in self.written
            moves[value] = (
                every_loop if changes else frozenset(own).union(*map(moves.__getitem__, value.operands))
            )
            if isinstance(value, Load) or not from_data.isdisjoint(value.operands):
                from_data.add(value)
        return {
            (value, loops): Operator(cost, loops)
            for value, loops in moves.items()
            if (cost := self._cost.get(value)) and (value in from_data or cost.unit or not _is_sum(value))
        }

    def _references(self) -> list[Reference]:
        accesses: list[Load | Store] = [store for _, store in self.stores]
        values = subexpressions(root for statement in self.statements for root in statement.roots)
        found: dict[object, Reference] = {}
        for access in [*(value for value in values if isinstance(value, Load)), *accesses]:
            if forms := [linear(subscript) for subscript in access.index]:
                key = access.buffer, isinstance(access, Store), tuple(Linear(form.terms) for form in forms)
                found.setdefault(key, Reference(*key)).offsets.add(tuple(form.constant for form in forms))
        return list(found.values())

    def delay(self, roots: Sequence[Expr], source: Buffer | None) -> float:
        """Cycles from a load of `source`, or from anywhere, to the roots. Negative if there is no path."""
        arrival: dict[Expr, float] = {}
        for value in subexpressions(roots):
            starts = source is None or (isinstance(value, Load) and value.buffer is source)
            latest = max([0.0 if starts else -1.0, *map(arrival.__getitem__, value.operands)])
            arrival[value] = (
                latest + self._cost[value].cycles if latest >= 0 and value in self._cost else latest
            )
        return max((arrival[root] for root in roots), default=-1.0)


def _fused_units(store: Store, costs: Costs) -> dict[Expr, OperatorCost]:
    """Of a sum that an earlier step has fused."""
    dtype = store.buffer.dtype
    found: dict[Expr, OperatorCost] = {}
    for value in subexpressions([store.value]):
        if isinstance(value, Apply) and isinstance(dtype, Float):
            function = value.function
            lanes = max(function.lanes, 2)
            cost = fused_sum_cost(dtype, lanes, costs.fabric, costs.mhz, len(value.args) > 2 * lanes, True)
            unit = cost.dot if function.lanes else cost.accumulate if function.accumulates else cost.scale
            bits = sum(param.dtype.bits for param in function.params)
            found[value] = OperatorCost(Area(unit.dsp, unit.lut), unit.latency, function.name, bits)
    return found


def _is_sum(value: Expr) -> bool:
    return value.is_integer and value not in linear(value).terms
