"""The polyhedral model of a block: when each access runs, and what it touches.

Times are vectors `[n0, i0, n1, i1, ..., n]` of source-order numbers and loop variables, padded with
zeros, so that "earlier" is ISL's lexicographic order. The loop at depth `d` is dimension `2 * d + 1`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import islpy as isl

from allo_like.analysis.accesses import Access, Collector, Site, facts_at, within
from allo_like.analysis.affine import Parameters, Writer
from allo_like.analysis.effects import Effects, is_total
from allo_like.analysis.effort import next_question
from allo_like.ir.expr import Expr, Var
from allo_like.ir.printer import expr_text
from allo_like.ir.stmt import Block, Design, For, Function, Stmt, View, extent
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import declared_in, loaded_by, mentioned_by, symbols_in


class Model:
    """Symbols from outside the block, and memory that it does not write, are parameters.

    A model `about` one buffer has only the accesses of those of the block's statements that use it.
    """

    def __init__(
        self,
        design: Design,
        block: Block,
        facts: Sequence[Expr] = (),
        through_calls: bool = True,
        about: Buffer | None = None,
    ) -> None:
        # A callee reaches a stateful buffer with no mention in the call.
        everything = about is None or about.lifetime is Lifetime.STATEFUL
        others = {stmt for stmt in block if not everything and about not in mentioned_by(stmt)}
        collector = Collector(design, tuple(stmt for stmt in block if stmt not in others), through_calls)
        self.accesses, self.bodies = collector.accesses, collector.bodies
        self.facts = tuple(facts)
        self.parameters = Parameters()
        self.width = 1 + 2 * max((len(site.loops) for site in self.bodies.values()), default=0)
        self._design, self._block, self._others = design, block, others
        self._counters = {loop.var for loop in self.bodies if isinstance(loop, For)}
        self._touched: dict[Access, tuple[isl.Map, bool]] = {}

    @staticmethod
    def of(design: Design, function: Function, stmt: Stmt) -> Model:
        return Model(design, (stmt,), facts_at(function.body, stmt))

    def of_buffer(self, buffer: Buffer) -> list[Access]:
        return self.by_buffer.get(buffer, [])

    @cached_property
    def by_buffer(self) -> dict[Buffer, list[Access]]:
        groups: dict[Buffer, list[Access]] = {}
        for access in self.accesses:
            groups.setdefault(access.buffer, []).append(access)
        return groups

    @cached_property
    def _changing(self) -> set[Buffer]:
        written = (access.buffer for access in self.accesses if access.writes)
        return {*written, *declared_in(self._block), *Effects(self._design).writes(self._others)}

    def is_fixed(self, expr: Expr) -> bool:
        """Whether the expression has one value throughout the block, and can be evaluated before it."""
        changes = any(buffer in self._changing for buffer in loaded_by(expr))
        return not changes and self._counters.isdisjoint(symbols_in(expr)) and is_total(expr)

    def _start(self, site: Site) -> tuple[Writer, str, list[str]]:
        dims: dict[Symbol, str] = {
            loop.var: f"i{d}" for d, loop in enumerate(site.loops) if isinstance(loop, For)
        }
        writer = Writer(self.parameters, dims, self.is_fixed)
        constraints = [writer.condition(fact) for fact in self.facts]
        writer.exact = True  # A fact that was left out is still true.
        time = [str(site.numbers[0])]
        for depth, loop in enumerate(site.loops):
            time += [f"i{depth}", str(site.numbers[depth + 1])]
            if isinstance(loop, For):
                var = Var(loop.var)
                constraints += [f"{var.lo} <= i{depth} <= {var.hi}", *map(writer.condition, within(loop))]
            else:
                constraints.append(f"i{depth} >= 0")
                writer.exact = False
        constraints += map(writer.condition, site.conditions)
        return writer, f"[{', '.join(time + ['0'] * (self.width - len(time)))}]", constraints

    def times(self, site: Site) -> isl.Set:
        writer, time, constraints = self._start(site)
        return isl.Set(writer.text(time, constraints))

    def is_regular(self, site: Site) -> bool:
        """Whether `times(site)` is exact: no data decides how often the place is reached."""
        return self._start(site)[0].exact

    @cached_property
    def context(self) -> isl.Set:
        """What is known of the parameters."""
        return self.times(Site()).params()

    def relation(self, site: Site, view: View, private: int = 0) -> tuple[isl.Map, bool]:
        """Time to element, and whether that is exact. An element starts with `private` loop variables."""
        writer, time, constraints = self._start(site)
        element = [f"i{depth}" for depth in range(private)]
        for dim, subscript in enumerate(view.index):
            element.append(f"e{dim}")
            if subscript is None:
                constraints.append(f"0 <= e{dim} < {writer.value(extent(view.buffer, dim))}")
            else:
                constraints.append(writer.equals(f"e{dim}", subscript))
        return isl.Map(writer.text(f"{time} -> [{', '.join(element)}]", constraints)), writer.exact

    def elements(self, view: View) -> isl.Set:
        """The elements of a view whose subscripts are fixed."""
        return self.relation(Site(), view)[0].range()

    def touched(self, access: Access) -> isl.Map:
        next_question()
        return self._relation_of(access)[0]

    def is_exact(self, access: Access) -> bool:
        """Whether the access happens at all of its times, and touches just those elements."""
        return self._relation_of(access)[1]

    def _relation_of(self, access: Access) -> tuple[isl.Map, bool]:
        if access not in self._touched:
            self._touched[access] = self.relation(
                access.site, View(access.buffer, access.index), access.private
            )
        return self._touched[access]

    def union(self, accesses: Iterable[Access], buffer: Buffer, private: int = 0) -> isl.Map:
        """Time to element, over several accesses of one buffer."""
        total = self.map(f"[{dims('t', self.width)}] -> [{dims('e', private + len(buffer.shape))}] : false")
        for access in accesses:
            total = total.union(self.touched(access))
        return total.coalesce()

    @staticmethod
    def map(text: str) -> isl.Map:
        return isl.Map(f"{{ {text} }}")

    def pairs(self, constraint: str) -> isl.Map:
        """The pairs of times `s`, `t` that meet a constraint on `s0, s1, ...` and `t0, t1, ...`."""
        return self.map(f"[{dims('s', self.width)}] -> [{dims('t', self.width)}] : {constraint}")

    @cached_property
    def earlier(self) -> isl.Map:
        """Each time to every later time."""
        return self.pairs(lex_less(range(self.width)))

    def exposed(self, read: Access) -> isl.Map:
        """The part of `touched(read)` that may see a value from before the block."""
        sure = [w for w in self.of_buffer(read.buffer) if w.writes and self.is_exact(w)]
        return self.touched(read).subtract(self._after(sure, read, self._surely_earlier(read.site)))

    def _surely_earlier(self, site: Site) -> isl.Map:
        """`earlier`, but for pairs in different processes of a region around the site: those race."""
        order = self.earlier
        for depth, loop in enumerate(site.loops):
            if isinstance(loop, For) and loop.concurrent:
                grid = itertools.takewhile(
                    lambda x: isinstance(x, For) and x.spatial, site.loops[depth + 1 :]
                )
                run = 2 * depth + 2
                process = run + max(1, 2 * len(list(grid)))
                racing = self.pairs(agree(range(run))).subtract(self.pairs(agree(range(process))))
                order = order.subtract(racing)
        return order

    def after_any(self, writes: Sequence[Access], read: Access) -> isl.Map:
        """The part of `touched(read)` whose element one of `writes` has touched before."""
        return self._after(writes, read, self.earlier)

    def _after(self, writes: Sequence[Access], read: Access, order: isl.Map) -> isl.Map:
        written = self.union(writes, read.buffer, read.private)
        later = order.intersect_range(self.touched(read).domain())
        return self.touched(read).intersect(later.reverse().apply_range(written))

    def describe(self, access: Access, time: Sequence[int]) -> str:
        """An iteration, as `(i=0, j=1)`."""
        loops = enumerate(access.site.loops)
        values = [f"{loop.var.name}={time[2 * d + 1]}" for d, loop in loops if isinstance(loop, For)]
        return f"({', '.join(values)})" if values else f"line {access.span.line}"

    def sample(self, points: isl.Set) -> tuple[list[int], str]:
        """A point near the origin, and the values of the parameters there in words."""
        count = points.dim(isl.dim_type.param)
        names = [points.get_dim_name(isl.dim_type.param, position) for position in range(count)]
        flat = points.move_dims(isl.dim_type.set, 0, isl.dim_type.param, 0, count)
        natural = flat.intersect(isl.Set.nat_universe(flat.get_space()))
        if not natural.is_empty():
            # One dimension at a time, because `lexmin` has lost the only point of a set with remainders.
            flat = natural
            for dim in range(flat.dim(isl.dim_type.set)):
                flat = flat.fix_val(isl.dim_type.set, dim, flat.dim_min_val(dim))
        point = flat.sample_point()
        values = [
            point.get_coordinate_val(isl.dim_type.set, d).to_python()
            for d in range(flat.dim(isl.dim_type.set))
        ]
        given = [
            f"{expr_text(self.parameters.meanings[str(n)])}={v}" for n, v in zip(names, values, strict=False)
        ]
        return values[count:], f", with {', '.join(given)}" if given else ""


def dims(prefix: str, count: int) -> str:
    return ", ".join(f"{prefix}{dim}" for dim in range(count))


def agree(positions: Iterable[int]) -> str:
    return " and ".join(["0 = 0", *(f"s{p} = t{p}" for p in positions)])


def lex_less(positions: Iterable[int], first: str = "s", second: str = "t") -> str:
    listed = list(positions)
    cases = [f"({agree(listed[:n])} and {first}{p} < {second}{p})" for n, p in enumerate(listed)]
    return f"({' or '.join(cases) or '0 = 1'})"


def element_text(access: Access, element: Sequence[int]) -> str:
    subscripts = element[access.private :]
    return access.buffer.name + f"[{', '.join(map(str, subscripts))}]" * bool(subscripts)


def earliest(relation: isl.Map) -> isl.Map:
    """For each point of the domain, its lexicographically least image."""
    return _extreme(relation, relation.lexmin(), isl.Map.lex_lt)


def latest(relation: isl.Map) -> isl.Map:
    return _extreme(relation, relation.lexmax(), isl.Map.lex_gt)


def _extreme(relation: isl.Map, solved: isl.Map, beats: Callable[[isl.Space], isl.Map]) -> isl.Map:
    # ISL's optimiser has lost points of sets with remainders, so its answer is held to the definition.
    defined = relation.subtract(relation.apply_range(beats(relation.get_space().range())))
    return solved if solved.is_equal(defined) else defined
