"""Validates a timetable from its start cycles and bindings alone, sharing no logic with the scheduler."""

from collections import Counter

from allo_like.errors import InternalError
from allo_like.ir.expr import Const
from hls_backends.rtl.scheduling.graph import Kind, Node
from hls_backends.rtl.scheduling.modulo import Timetable


def check_timetable(table: Timetable) -> None:
    problem, start, ii = table.problem, table.start, table.ii

    def require(holds: bool, rule: str, node: Node) -> None:
        if not holds:
            raise InternalError(f"invalid schedule: {rule}\n{node.span.excerpt()}")

    for edge in problem.edges:
        in_order = start[edge.source] + edge.latency <= start[edge.sink] + edge.distance * ii
        require(in_order, "a dependence is not kept", edge.sink)
    uses = Counter[object]()
    settled: dict[Node, float] = {}
    for node in problem.nodes:
        timing, chained = problem.timings[node], 0.0
        for value in node.inputs:
            if source := problem.producers.get(value):
                ready = start[source] + problem.timings[source].latency
                require(ready <= start[node], "a value is used before it is computed", node)
                chained = max(chained, settled[source] if ready == start[node] else 0.0)
            elif start[node] == 0 and not isinstance(value, Const):
                chained = max(chained, problem.context.input_arrival)
        settled[node] = timing.arrival if timing.latency else chained + timing.delay
        # One operator that is longer than the cycle cannot be helped; the report's estimate shows it.
        exempt = not chained or not timing.delay or node in problem.urgent
        require(exempt or chained + timing.delay <= problem.context.clock.budget, "a chain is too long", node)
        require(node.kind is not Kind.AGAIN or start[node] < ii, "the exit test comes too late", node)
        if options := problem.options(node, ii):
            uses[slot := (options[0], table.binding[node], start[node] % ii)] += 1
            require(uses[slot] == 1 and table.binding[node] in options[1], "hardware is used twice", node)
