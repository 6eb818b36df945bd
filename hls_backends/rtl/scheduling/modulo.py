"""Modulo scheduling, with operators chained inside a cycle as far as the clock allows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from allo_like.ir.expr import Const, Expr
from allo_like.ir.symbols import Symbol
from hls_backends.rtl.scheduling.graph import Edge, Kind, Node
from hls_backends.rtl.scheduling.ports import cycles_needed
from hls_backends.rtl.scheduling.timing import Problem, Timing

#: The II of a region that runs once.
ONCE = 1 << 20
#: How often one edge may push its sink later before it counts as part of a recurrence that is too long.
_PATIENCE = 8


@dataclass
class Timetable:
    problem: Problem
    ii: int
    start: dict[Node, int] = field(default_factory=dict)
    #: When in its cycle each node's result is ready, in nanoseconds.
    arrival: dict[Node, float] = field(default_factory=dict)
    #: The port or the copy of a unit that each node uses.
    binding: dict[Node, int] = field(default_factory=dict)
    #: The longest chain of operators in any cycle.
    longest_path: float = 0.0
    #: What keeps the II above the request.
    limit: str = ""
    limiting_edges: list[Edge] = field(default_factory=list)

    def ready(self, value: Expr) -> tuple[int, float]:
        """The cycle in which a value is computed, and when in that cycle."""
        node = self.problem.producers.get(value)
        if node is None:
            return 0, 0.0 if isinstance(value, Const) else self.problem.context.input_arrival
        return self.start[node] + self.problem.timings[node].latency, self.arrival[node]

    @property
    def depth(self) -> int:
        """Cycles for one iteration."""
        last = max(
            (start + self.problem.timings[node].latency for node, start in self.start.items()), default=0
        )
        return max(last + 1, self.ii if self.problem.graph.repeats else 1)


def schedule(problem: Problem, requested_ii: int) -> Timetable:
    if not problem.graph.repeats:
        return _place(problem, ONCE, {})
    least, limit = _resource_bound(problem)
    low = max(least, requested_ii)
    best, blocking = _attempt(problem, low)
    step = 1
    while best is None:
        best, still_blocking = _attempt(problem, low + step)
        if best is None:
            low, blocking, step = low + step, still_blocking, 2 * step
    while best.ii > low + 1:
        middle = (low + best.ii) // 2
        found, still_blocking = _attempt(problem, middle)
        if found:
            best = found
        else:
            low, blocking = middle, still_blocking
    if problem.context.mode.in_step:
        best = _attempt(problem, best.ii, _late_gets(best))[0] or best
    elif problem.graph.endless and (together := _puts_together(best)):
        best = _attempt(problem, best.ii, together)[0] or best
    if best.ii > requested_ii:
        best.limit = _recurrence(blocking) if best.ii > least else limit
        best.limiting_edges = blocking
    return best


def _puts_together(table: Timetable) -> dict[Node, int]:
    """An item that left stages ahead of its fellows would need a deeper FIFO to wait for them in."""
    graph = table.problem.graph
    precede_gets = {edge.source for edge in graph.edges if edge.sink.kind is Kind.GET and not edge.distance}
    puts = [node for node in graph.of_kind(Kind.PUT) if node not in precede_gets and not node.tries]
    stages = {table.start[node] for node in puts}
    return dict.fromkeys(puts, max(stages)) if len(stages) > 1 and table.ii == 1 else {}


def _late_gets(table: Timetable) -> dict[Node, int]:
    """Takes each item only when it is needed, so that a hop from PE to PE costs the fewest cycles."""
    problem = table.problem
    needed: dict[Node, int] = {}
    for node in reversed(problem.nodes):
        is_wiring = node.kind is Kind.COMPUTE and problem.timings[node] == Timing()
        cycle = needed.get(node, 0) if is_wiring else table.start[node]
        for source in (problem.producers[value] for value in node.inputs if value in problem.producers):
            needed[source] = min(needed.get(source, cycle), cycle)
    return {node: needed[node] for node in problem.graph.of_kind(Kind.GET) if node in needed}


def _resource_bound(problem: Problem) -> tuple[int, str]:
    bounds = [(1, "")]
    for nodes in problem.accesses.values():
        loads = sum(node.kind is Kind.LOAD for node in nodes)
        use = f"{loads} reads and {len(nodes) - loads} writes an iteration"
        bounds.append((cycles_needed(nodes), f"the ports of {nodes[0].bank.name}: {use}"))
    for kind in (Kind.GET, Kind.PUT):
        for nodes in problem.graph.by_target(kind).values():
            bounds.append((len(nodes), f"the FIFO {nodes[0].bank.name}: {len(nodes)} items an iteration"))
    return max(bounds, key=lambda bound: bound[0])


def _recurrence(edges: list[Edge]) -> str:
    source, sink = edges[0].source, edges[0].sink
    if source.kind is Kind.AGAIN:
        return "the loop's exit test, which has to be known before the next iteration starts"
    name = source.target.name if source.target else "print"
    if isinstance(source.target, Symbol):
        name = name.rpartition("_")[0]  # A register that forwards the stores of this array.
    if source.kind is Kind.WRITE:
        return f"a recurrence through {name}"
    return f"a recurrence through {name}, from line {source.span.line} to line {sink.span.line}"


def _attempt(
    problem: Problem, ii: int, wishes: Mapping[Node, int] | None = None
) -> tuple[Timetable | None, list[Edge]]:
    """A timetable at this II, or the edges that stand in its way."""
    earliest = dict(wishes or {})
    pushes = Counter[Edge]()
    while True:
        table = _place(problem, ii, earliest)
        start = table.start
        for node in problem.graph.of_kind(Kind.AGAIN):
            if start[node] >= ii:
                return None, [Edge(node, node, 1, 1)]
        needed = {edge: start[edge.source] + edge.latency - edge.distance * ii for edge in problem.edges}
        late = sorted(
            (e for e in needed if needed[e] > start[e.sink]), key=lambda e: start[e.sink] - needed[e]
        )
        if not late:
            return table, []
        pushes.update(late)
        if any(pushes[edge] > _PATIENCE for edge in late):
            return None, late
        for edge in late:
            earliest[edge.sink] = max(earliest.get(edge.sink, 0), needed[edge])


class _Reservations:
    """The cycles, modulo `ii`, in which each copy of each piece of hardware is taken."""

    def __init__(self, ii: int, requests: Iterable[tuple[Hashable, tuple[int, ...]]]) -> None:
        self._ii = ii
        #: Cycles of a copy that are taken, or kept for the nodes that can use no other.
        self._promised = Counter((hardware, copies[0]) for hardware, copies in requests if len(copies) == 1)
        self._busy: set[tuple[Hashable, int, int]] = set()
        #: From a cycle in which all the copies are taken, where to look next. Else a queue is quadratic.
        self._skips: dict[tuple[Hashable, tuple[int, ...]], dict[int, int]] = defaultdict(dict)

    def take(self, hardware: Hashable, copies: tuple[int, ...], cycle: int) -> tuple[int, int]:
        """The first cycle from this one in which a copy is free, and that copy."""
        has_choice = len(copies) > 1
        if has_choice:
            copies = tuple(copy for copy in copies if self._promised[hardware, copy] < self._ii)
        skips, full = self._skips[hardware, copies], []
        while not (free := [copy for copy in copies if (hardware, copy, cycle % self._ii) not in self._busy]):
            full.append(cycle)
            cycle = skips.get(cycle, cycle + 1)
        skips.update(dict.fromkeys(full, cycle))
        self._busy.add((hardware, free[0], cycle % self._ii))
        self._promised[hardware, free[0]] += has_choice
        return cycle, free[0]


def _place(problem: Problem, ii: int, earliest: dict[Node, int]) -> Timetable:
    """Each node as early as its inputs, the clock and the hardware allow."""
    table = Timetable(problem, ii)
    budget = problem.context.clock.budget
    incoming: dict[Node, list[Edge]] = defaultdict(list)
    for edge in problem.edges:
        incoming[edge.sink].append(edge)
    requests = {node: options for node in problem.nodes if (options := problem.options(node, ii))}
    reservations = _Reservations(ii, requests.values())
    for node in problem.nodes:
        timing = problem.timings[node]
        after = (
            table.start[e.source] + e.latency - e.distance * ii
            for e in incoming[node]
            if e.source in table.start
        )
        cycle, time = max([(max([earliest.get(node, 0), *after]), 0.0), *map(table.ready, node.inputs)])
        if time and timing.delay and time + timing.delay > budget and node not in problem.urgent:
            cycle, time = cycle + 1, 0.0
        if options := requests.get(node):
            wanted = cycle
            cycle, table.binding[node] = reservations.take(*options, wanted)
            time = time if cycle == wanted else 0.0
        table.start[node] = cycle
        table.arrival[node] = timing.arrival if timing.latency else time + timing.delay
        table.longest_path = max(
            table.longest_path, time + timing.delay, table.arrival[node] * bool(node.result)
        )
    return table
