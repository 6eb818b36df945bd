"""The order that a graph's memory, FIFO and print nodes have to keep, within and between iterations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial

from allo_like.analysis.affine import Parameters, Writer
from allo_like.analysis.effort import unless_too_hard
from allo_like.ir.build import conjuncts, is_op
from allo_like.ir.expr import Apply, Const, Expr, Var
from allo_like.ir.linear import Linear, differ, linear
from allo_like.ir.ops import Op
from allo_like.ir.places import rivals
from allo_like.ir.stmt import Print
from allo_like.ir.symbols import Stream
from allo_like.ir.visit import subexpressions
from hls_backends.rtl.scheduling.graph import Edge, Graph, Kind, Node
from hls_backends.rtl.scheduling.values import every, negated


def exclusive(a: Node, b: Node) -> bool:
    """Whether no iteration enables both."""
    ours, theirs = conjuncts(a.inputs[0]), conjuncts(b.inputs[0])
    if any(negated(condition) in theirs for condition in ours):
        return True
    equalities = [
        c.operands for c in (*ours, *theirs) if is_op(c, Op.EQ) and isinstance(c.operands[1], Const)
    ]
    return any(x == y and p.lo != q.lo for (x, p), (y, q) in itertools.combinations(equalities, 2))


def _shows(node: Node) -> bool:
    """Whether others can tell when it happens: a put, or the swap of a live register."""
    stream = node.bank.buffer
    return node.kind is Kind.PUT or (node.tries and isinstance(stream, Stream) and bool(stream.register))


def find_edges(graph: Graph, ordered: bool) -> list[Edge]:
    """With `ordered`, no get holds up a put that the program makes before it."""
    pairs = itertools.combinations(graph.of_kind(Kind.GET, Kind.PUT) if ordered else [], 2)
    edges = [Edge(a, b, 1) for a, b in pairs if _shows(a) and not (_shows(b) or b.tries or exclusive(a, b))]
    prints = [node for node in graph.of_kind(Kind.EVENT) if isinstance(node.event, Print)]
    edges += [Edge(a, b, 0) for a, b in itertools.pairwise(prints)]
    queues = [*graph.by_target(Kind.GET).values(), *graph.by_target(Kind.PUT).values()]
    for nodes in queues:
        edges += [Edge(a, b, 1) for a, b in itertools.combinations(nodes, 2) if not exclusive(a, b)]
    if graph.repeats:
        edges += [Edge(b, a, 1, 1) for nodes in queues for a, b in itertools.combinations(nodes, 2)]
        edges += [Edge(prints[-1], prints[0], 1, 1)] if len(prints) > 1 else []
    for nodes in graph.by_target(Kind.GET, Kind.PUT).values():
        edges += [Edge(a, b, 1) for a, b in itertools.combinations(nodes, 2) if a.kind is not b.kind]
    distances = _Distances(graph)
    for nodes in graph.by_target(Kind.LOAD, Kind.STORE).values():
        edges += _memory_edges(nodes, distances)
    return edges


def relay_edges(graph: Graph) -> Iterator[Edge]:
    """No put overtakes a get that the program makes before it."""
    for a, b in itertools.combinations(graph.of_kind(Kind.GET, Kind.PUT), 2):
        if _shows(b) and not _shows(a):
            yield Edge(a, b, 0, int(exclusive(a, b)))
        elif _shows(a) and not _shows(b) and graph.repeats:
            yield Edge(b, a, 0, 1)


def _memory_edges(nodes: list[Node], distances: _Distances) -> Iterator[Edge]:
    # One cycle apart in every case: a RAM may answer anything to a read that meets a write.
    if len(nodes) < 2 or all(node.kind is Kind.LOAD for node in nodes):
        return
    near = rivals([node.index for node in nodes])
    for earlier, later in ((nodes[a], nodes[b]) for a, others in enumerate(near) for b in others if a < b):
        if Kind.STORE not in (earlier.kind, later.kind):
            continue
        if (
            not differ(earlier.index, later.index)
            and not exclusive(earlier, later)
            and distances.meet(earlier, later)
        ):
            yield Edge(earlier, later, 1)
        elif (distance := distances.between(earlier, later)) is not None:
            yield Edge(earlier, later, 1, distance)
        if (distance := distances.between(later, earlier)) is not None:
            yield Edge(later, earlier, 1, distance)


class _Distances:
    """How many iterations of the flattened nest lie between two accesses of one element, at the least."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        written = graph.by_target(Kind.WRITE)
        self._varying = {
            node.result for node in graph.effects if node.kind is not Kind.READ or node.target in written
        }
        self._parameters = Parameters()
        self._enables: dict[Node, Expr] = {}
        self._answers: dict[object, int | None] = {}

    def meet(self, a: Node, b: Node) -> bool:
        return not self._graph.counters or self._least(a, b, carried=False) is not None

    def between(self, source: Node, sink: Node) -> int | None:
        return self._least(source, sink, carried=True) if self._graph.repeats else None

    def _least(self, source: Node, sink: Node, carried: bool) -> int | None:
        # Unrolling gives many pairs that differ only by a shift of both.
        ours, theirs = [linear(e) for e in source.index], [linear(e) for e in sink.index]
        shifted = tuple((a - a.constant, b - a.constant) for a, b in zip(ours, theirs, strict=True))
        key = (shifted, self._enable(source), self._enable(sink), carried)
        if key not in self._answers:
            solve = partial(self._solve, source, sink, shifted, carried)
            self._answers[key] = unless_too_hard(solve, int(carried))
        return self._answers[key]

    def _enable(self, node: Node) -> Expr:
        """Without the choice of a bank, which equal subscripts imply, so all banks ask the same question."""
        if node not in self._enables:
            tests = self._graph.bank_tests
            self._enables[node] = every(test for test in conjuncts(node.inputs[0]) if test not in tests)
        return self._enables[node]

    def _is_fixed(self, value: Expr) -> bool:
        return not any(e in self._varying or isinstance(e, Apply) for e in subexpressions([value]))

    def _solve(
        self, source: Node, sink: Node, subscripts: tuple[tuple[Linear, Linear], ...], carried: bool
    ) -> int | None:
        import islpy as isl

        counters = self._graph.counters
        writer = Writer(self._parameters, {}, self._is_fixed)
        constraints: list[str] = []
        sides: list[list[str | None]] = []
        stops: list[str | None] = []
        for side, (node, prefix) in enumerate(((source, "s"), (sink, "t"))):
            writer.dims = {counter.symbol: f"{prefix}{depth}" for depth, counter in enumerate(counters)}
            for depth, counter in enumerate(counters):
                constraints.append(f"{counter.first} <= {prefix}{depth} <= {Var(counter.symbol).hi}")
                stop = writer.value(counter.stop)
                if stop and counter.stop.lo > counter.first:
                    constraints.append(f"{prefix}{depth} < {stop}")
                stops += [] if side else [stop]
            constraints.append(writer.condition(self._enable(node)))
            sides.append([writer.sum(pair[side]) for pair in subscripts])
        constraints += [f"{a} = {b}" for a, b in zip(*sides, strict=True) if a and b]
        same = [f"s{depth} = t{depth}" for depth in range(len(counters))]
        names = ["gap", *(f"{prefix}{depth}" for prefix in "st" for depth in range(len(counters)))]

        def least(*order: str) -> int | None:
            found = isl.Set(writer.text(f"[{', '.join(names)}]", [*constraints, *order]))
            found = found.project_out(isl.dim_type.param, 0, found.dim(isl.dim_type.param))
            return None if found.is_empty() else max(int(carried), found.dim_min_val(0).to_python())

        if not (carried and counters):
            return least(*same, f"gap = {carried:d}")
        # From the inside out: a near answer comes early, and keeps the outer questions of a deep nest easy.
        best: int | None = None
        for level in reversed(range(-self._graph.endless, len(counters))):
            nearer = [f"gap < {best}"] if best else []
            best = least(*same[: max(level, 0)], self._gap(level, stops), *nearer) or best
            if best == 1:
                break
        return best

    def _gap(self, level: int, stops: list[str | None]) -> str:
        """A lower bound on the distance, where `level` is the outermost loop that has moved on.

        An endless loop around the counters has the level -1.
        """
        counters = self._graph.counters
        least = [max(1, counter.stop.lo - counter.first) for counter in counters]
        terms = ["1", *[f"{math.prod(least[level + 1 :])}*(t{level} - s{level} - 1)"] * (level >= 0)]
        constraints = [f"s{level} < t{level}"] * (level >= 0)
        hidden: list[str] = []
        for depth in range(level + 1, len(counters)):
            size = math.prod(least[depth + 1 :])
            terms.append(f"{size}*(t{depth} - {counters[depth].first})")
            if stops[depth] and counters[depth].stop.lo > counters[depth].first:
                terms.append(f"{size}*({stops[depth]} - 1 - s{depth})")
            elif stops[depth]:
                # A loop with no iteration still makes one pass, so its counter may be past its stop.
                hidden.append(f"left{depth}")
                terms.append(f"{size}*left{depth}")
                constraints += [f"left{depth} >= 0", f"left{depth} >= {stops[depth]} - 1 - s{depth}"]
        text = " and ".join([*constraints, f"gap >= {' + '.join(terms)}"])
        return f"exists ({', '.join(hidden)} : {text})" if hidden else text
