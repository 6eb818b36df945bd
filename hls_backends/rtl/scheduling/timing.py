"""How long each node takes, and which hardware it has to share. Scheduler and checker read the same facts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from allo_like.hardware.devices import Fabric
from allo_like.hardware.memories import DEEPEST_BLOCK
from allo_like.hardware.widths import full_width
from allo_like.ir.build import is_op
from allo_like.ir.expr import Apply, Cast, Const, Expr, Operation
from allo_like.ir.ops import BITWISE, Op
from allo_like.ir.sizes import is_extent
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import subexpressions
from hls_backends.rtl.scheduling.graph import Edge, Graph, Kind, Node
from hls_backends.rtl.scheduling.ports import cycles_needed, ports_for
from hls_backends.rtl.scheduling.widths import find_widths

#: Bits of an adder that fit in two logic blocks.
_SHORT_CHAIN = 16
#: The multiplexers that a crowded unit's operands take as long as.
_CROWDED_LEVELS = 3
#: The same for the ways to and from the blocks of a RAM that is deeper than any one of them.
_TO_FAR_BLOCKS, _FROM_FAR_BLOCKS = 5, 3.5


@dataclass(frozen=True)
class Timing:
    """`delay` is spent in the node's own cycle. The result comes `latency` cycles later, at `arrival`."""

    delay: float = 0.0
    latency: int = 0
    arrival: float = 0.0


@dataclass(frozen=True)
class Clock:
    fabric: Fabric
    mhz: float

    @property
    def budget(self) -> float:
        """The nanoseconds of each cycle that operators may use."""
        return 1000 / self.mhz - self.fabric.register


@dataclass(frozen=True)
class Mode:
    """What a process has to expect of the others."""

    #: The arrays whose ports an arbiter hands out.
    arbitrated: frozenset[Buffer] = frozenset()
    #: What it gets may be the answer to what it puts.
    ordered: bool = False
    #: It runs in lock step, so its FIFOs are registers that are always ready.
    in_step: bool = False
    #: What it puts may tell of what it has got, whatever the values: a token on its way between two others.
    relays: bool = False


@dataclass(frozen=True)
class Context:
    """What a region's timing depends on besides its graph."""

    clock: Clock
    unit_timing: Callable[[Function], Timing]
    mode: Mode = field(default_factory=Mode)
    #: When the region's inputs arrive in its first cycle.
    input_arrival: float = 0.0
    #: Each run-time shift ends in a register. Synthesis maps a shifter that has logic after it to half as
    #: many LUTs again.
    lean: bool = False
    #: The shared units with so many users that choosing the operands takes a stage of its own.
    crowded: frozenset[Function] = frozenset()
    #: The arrays whose RAMs are another module's.
    outside: frozenset[Buffer] = frozenset()
    #: The host may set other sizes while the process waits for an item.
    sizes_change: bool = False


def join_position(value: Expr) -> tuple[Expr, Expr, int] | None:
    """`(high, low, bits)` if the value is `high << bits` with `low` in the bits below: just wires."""
    if is_op(value, Op.OR) or is_op(value, Op.ADD):
        for high, low in (value.operands, value.operands[::-1]):
            count = high.operands[1] if is_op(high, Op.SHL) else None
            if isinstance(count, Const) and low.lo >= 0 and low.hi >> count.raw == 0 and count.raw:
                return high, low, count.raw
    return None


def shift_steps(count: Expr) -> tuple[Expr, int]:
    """`(steps, place)`, where the count of a shift is `steps << place`."""
    if is_op(count, Op.SHL) and isinstance(place := count.operands[1], Const):
        return count.operands[0], place.raw
    return count, 0


def _is_shifter(value: Expr) -> bool:
    return (is_op(value, Op.SHL) or is_op(value, Op.SHR)) and not isinstance(value.operands[1], Const)


def _chain_before(condition: Expr) -> int:
    """The bits of the sum that the condition is one bit of, or 0."""
    while isinstance(condition, Cast) or is_op(condition, Op.NOT) or is_op(condition, Op.SHR):
        condition = condition.operands[0]
    return full_width(condition) * (is_op(condition, Op.ADD) or is_op(condition, Op.SUB))


def operator_delay(value: Expr, width: int, fabric: Fabric) -> float:
    if not isinstance(value, Operation) or value.op is Op.REVERSE or join_position(value):
        return 0.0
    op, last = value.op, value.args[-1]
    constant = any(isinstance(arg, Const) for arg in value.args)
    compared = max(map(full_width, value.args))
    if op in (Op.ADD, Op.SUB):
        return fabric.add(width) if width > 3 else fabric.logic(width) * (1 + (width > 2))
    if op is Op.MUL:
        return fabric.multiply(compared)
    if op is Op.NOT or (op in BITWISE and constant):
        return 0.0
    if op in BITWISE:
        return fabric.logic(width)
    if op is Op.SELECT:
        # A select line from the end of a long carry chain has to run back along it.
        chain = _chain_before(value.args[0])
        return fabric.mux(width + chain * (chain > _SHORT_CHAIN))
    if op in (Op.SHL, Op.SHR):
        reach = max(width, full_width(value.args[0])).bit_length() + 1
        levels = full_width(shift_steps(last)[0])
        return 0.0 if isinstance(last, Const) else fabric.shift_level(width) * min(levels, reach)
    if op in (Op.LT, Op.GE) and isinstance(last, Const) and last.raw == 0:
        return 0.0
    if compared * (1 if constant else 2) <= 4:
        return fabric.logic(1)
    if op in (Op.EQ, Op.NE):
        return fabric.equal(compared // 2 if constant else compared)
    return fabric.compare(compared)


@dataclass
class Problem:
    """A graph with a node for each operator too, ready to be scheduled."""

    graph: Graph
    context: Context
    #: In an order where each node comes after all that it needs from its own iteration.
    nodes: list[Node] = field(default_factory=list)
    producers: dict[Expr, Node] = field(default_factory=dict)
    timings: dict[Node, Timing] = field(default_factory=dict)
    #: The graph's, and those of its registers.
    edges: list[Edge] = field(default_factory=list)

    def __post_init__(self) -> None:
        graph = self.graph
        self.widths = find_widths(graph)
        self.producers = {node.result: node for node in graph.effects if node.result}
        for value in reversed(self.widths):
            if value.operands:
                self.producers[value] = Node(Kind.COMPUTE, value.operands, value, span=value.span)
        self.edges = list(graph.edges)
        for pair in graph.by_target(Kind.READ, Kind.WRITE).values():
            if len(pair) == 2:
                read, write = sorted(pair, key=lambda node: node.kind is Kind.WRITE)
                self.edges += [Edge(read, write, 0), *[Edge(write, read, 1, 1)] * graph.repeats]
        self.accesses = graph.by_target(Kind.LOAD, Kind.STORE)
        self._uncrowded = {bank: cycles_needed(nodes, crowded=False) for bank, nodes in self.accesses.items()}
        self.can_stall = any(map(self.can_block, graph.effects))
        self.nodes = self._ordered()
        self.unit_uses = Counter(value.function for value in self.widths if isinstance(value, Apply))
        self._assign_timings()
        if self.context.sizes_change and graph.endless and not graph.counters:
            self.edges += self._sizes_after_get()

    def can_block(self, node: Node) -> bool:
        mode = self.context.mode
        if node.kind in (Kind.LOAD, Kind.STORE):
            return node.bank.buffer in mode.arbitrated
        return node.kind in (Kind.GET, Kind.PUT) and not mode.in_step and not node.tries

    def needs_capture(self, node: Node, ii: int) -> bool:
        """Whether something else could use a load's port while the load's answer is stalled."""
        crowded = ii > 1 and len(self.accesses[node.target]) > 1
        return self.can_stall and (crowded or self.can_block(node))

    def _ordered(self) -> list[Node]:
        before: dict[Node, list[Node]] = {}
        for edge in self.edges:
            if not edge.distance:
                before.setdefault(edge.sink, []).append(edge.source)
        order: dict[Node, None] = {}
        pending = [(node, False) for node in reversed(self.graph.effects)]
        while pending:
            node, expanded = pending.pop()
            if expanded:
                order[node] = None
            elif node not in order:
                needed = [self.producers[value] for value in node.inputs if value in self.producers]
                pending += [
                    (node, True),
                    *((other, False) for other in reversed([*before.get(node, ()), *needed])),
                ]
        return list(order)

    def _cone(self, nodes: list[Node]) -> set[Node]:
        values = subexpressions(value for node in nodes for value in node.inputs)
        return {*nodes, *(self.producers[value] for value in values if value in self.producers)}

    def _assign_timings(self) -> None:
        graph = self.graph
        real = self._cone([node for node in graph.effects if node.kind is not Kind.EVENT])
        #: Counting stays in the first cycle at any clock, since a longer II would cost far more.
        self.urgent = self._cone(
            [node for node in graph.of_kind(Kind.WRITE) if node.target in graph.counting]
        )
        self.urgent |= self._cone(graph.of_kind(Kind.AGAIN) if graph.counted else [])
        #: What `Dim`s alone decide is worked out in the cycle before the region, in so many nanoseconds.
        self.settled: dict[Expr, float] = {}
        for node in self.nodes:
            timing = Timing() if self._settles(node) else self._timing(node)
            # What only a simulation evaluates takes no time.
            self.timings[node] = timing if node in real else Timing(0, timing.latency, 0)

    def _sizes_after_get(self) -> list[Edge]:
        """A stage before the one that waits for an item would keep what it has made of the old sizes."""
        gets = (n for n, node in enumerate(self.nodes) if node.kind is Kind.GET and self.can_block(node))
        first = next(gets, len(self.nodes))
        return [
            Edge(self.nodes[first], node, 0)
            for node in self.nodes[first + 1 :]
            if node.result not in self.settled and any(is_extent(x) or x in self.settled for x in node.inputs)
        ]

    def _settles(self, node: Node) -> bool:
        value, clock = node.result, self.context.clock
        if node.kind is not Kind.COMPUTE or not value or isinstance(value, Apply):
            return False
        if not all(x in self.settled or isinstance(x, Const) or is_extent(x) for x in value.operands):
            return False
        arrival = max(self.settled.get(x, 0.0) for x in value.operands)
        arrival += operator_delay(value, self.widths[value], clock.fabric)
        if arrival <= clock.budget:
            self.settled[value] = arrival
        return arrival <= clock.budget

    def _timing(self, node: Node) -> Timing:
        fabric = self.context.clock.fabric
        if isinstance(node.result, Apply):
            unit = self.context.unit_timing(node.result.function)
            if node.result.function in self.context.crowded and self.shares(node.result.function):
                return Timing(_CROWDED_LEVELS * fabric.mux(32), unit.latency + 1, unit.arrival)
            return unit
        if node.kind is Kind.COMPUTE:
            assert node.result
            # An array is only as fast as its worst-placed DSP, so there each has a cycle to itself.
            registered = self.context.mode.in_step and is_op(node.result, Op.MUL)
            registered |= self.context.lean and _is_shifter(node.result)
            return Timing(operator_delay(node.result, self.widths[node.result], fabric), int(registered))
        if node.kind is Kind.LOOKUP:
            return Timing(fabric.ram_setup, 1, fabric.ram_answer)
        if node.kind in (Kind.LOAD, Kind.STORE):
            sharing = math.ceil(math.log(len(self.accesses[node.target]) + 1, 4)) * fabric.mux(8)
            capture = fabric.mux(node.bank.width) * (node.kind is Kind.LOAD and self.needs_capture(node, 2))
            is_vast = node.bank.words > DEEPEST_BLOCK and node.bank.buffer not in self.context.outside
            there, back = (n * fabric.mux(32) * is_vast for n in (_TO_FAR_BLOCKS, _FROM_FAR_BLOCKS))
            setup, answer = fabric.ram_setup + sharing + there, fabric.ram_answer + capture + back
            return Timing(setup, int(node.kind is Kind.LOAD), answer)
        if not self.can_block(node) and not node.tries:
            return Timing()
        # A condition on a FIFO access goes on through the stall logic, to the enables of earlier stages.
        stalling = 0.0 if not node.inputs or isinstance(node.inputs[0], Const) else 3 * fabric.logic(1)
        if node.kind is Kind.GET:
            return Timing(max(fabric.fifo_answer, stalling))
        return Timing(fabric.fifo_setup + stalling)

    def shares(self, unit: Function) -> bool:
        """A stall freezes part of a pipeline, so a unit that could be in both parts is not shared."""
        return not self.can_stall and self.context.unit_timing(unit).latency > 0

    def options(self, node: Node, ii: int) -> tuple[Hashable, tuple[int, ...]] | None:
        """The hardware that the node needs for one cycle of each `ii`, and the copies that would do."""
        if node.kind in (Kind.LOAD, Kind.STORE):
            crowded = self._uncrowded[node.target] > (ii if self.graph.repeats else 4)
            return node.target, ports_for(node.bank, node.kind, crowded)
        if node.kind in (Kind.GET, Kind.PUT):
            return (node.target, node.kind), (0,)
        if isinstance(node.result, Apply) and self.shares(node.result.function):
            return node.result.function, tuple(range(-(-self.unit_uses[node.result.function] // ii)))
        return None
