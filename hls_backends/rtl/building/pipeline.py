"""A timetable as hardware: each node in its stage, and registers that carry values between stages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from allo_like.hardware.widths import full_width
from allo_like.ir.expr import Apply, Const, Expr, Operation, Var
from allo_like.ir.symbols import Stream, Symbol
from hls_backends.rtl import netlist
from hls_backends.rtl.building.datapath import gates, is_wiring
from hls_backends.rtl.building.stalls import Stages
from hls_backends.rtl.netlist import CLOCK, HIGH, LOW, Display, Instance, Net, Signal, both, invert
from hls_backends.rtl.scheduling.graph import Kind, Node
from hls_backends.rtl.scheduling.modulo import Timetable
from hls_backends.rtl.scheduling.widths import input_widths

if TYPE_CHECKING:
    from hls_backends.rtl.building.workshop import Workshop

#: The stage of what is worked out before a region starts.
_BEFORE = -1


class Datapath:
    """The part that a region and an arithmetic unit have in common."""

    def __init__(self, shop: Workshop, table: Timetable, load_enable: Callable[[int], Net]) -> None:
        """`load_enable(stage)` lets the registers after a stage take its values."""
        self.shop, self.module, self.table, self.problem = shop, shop.module, table, table.problem
        self._load_enable = load_enable
        #: Each value's own net, then its copies in the registers that follow.
        self._copies: dict[Expr, list[Net]] = {}
        self._hints: dict[Expr, str] = {}
        #: The values that are the same in every iteration.
        self._steady: set[Expr] = set()
        self._period = table.ii
        #: Whether the symbols from outside hold still, as they do for a region and not for a unit.
        self.inputs_hold = True

    def define(self, value: Expr, net: Net, hint: str) -> None:
        width = self.problem.widths.get(value, net.width)
        self._copies[value], self._hints[value] = [netlist.part(net, 0, min(width, net.width))], hint

    def at(self, value: Expr, stage: int, width: int) -> Net:
        """The low `width` bits of a value, for the iteration that is in `stage`."""
        if isinstance(value, Const):
            return netlist.bits(value.raw, width)
        if value not in self._copies:
            assert isinstance(value, Var)
            self.define(
                value,
                netlist.resized(self.shop.symbols[value.symbol], full_width(value), False),
                value.symbol.name,
            )
            self._steady.update([value] if self.inputs_hold else [])
        born, copies = self.table.ready(value)[0], self._copies[value]
        producer = self.problem.producers.get(value)
        if value in self.problem.settled:
            needed = int(stage != _BEFORE and self.problem.settled[value] > 0)
        elif value in self._steady:
            needed = int(stage > born and producer is not None and producer.kind is Kind.COMPUTE)
        else:
            # A register holds its value until the next iteration passes, a whole II later.
            needed = -(-(stage - born) // self._period)
        while len(copies) <= needed:
            loaded_in = born + (len(copies) - 1) * self._period
            enable = HIGH if value in self._steady else self._load_enable(loaded_in)
            copies.append(self.module.register(f"{self._hints[value]}_s{loaded_in + 1}", copies[-1], enable))
        return netlist.resized(copies[needed], width, value.lo < 0)

    def delay_lines(self) -> list[list[Net]]:
        """For each value, the registers that carry it from stage to stage."""
        return [copies[1:] for copies in self._copies.values()]

    def inputs(self, node: Node) -> list[Net]:
        stage = self.table.start[node]
        return [
            self.at(value, stage, width) for value, width in zip(node.inputs, input_widths(node), strict=True)
        ]

    def compute(self, node: Node) -> None:
        value = node.result
        assert value
        stage = _BEFORE if value in self.problem.settled else self.table.start[node]
        width, fabric = self.problem.widths[value], self.problem.context.clock.fabric
        net = gates(value, width, lambda operand, bits: self.at(operand, stage, bits), fabric)
        named = self.problem.graph.names.get(value)
        hint = named or (value.op.name.lower() if isinstance(value, Operation) else "bits")
        if not is_wiring(net) or named or len(list(netlist.leaves(net))) > 4:
            net = self.module.wire(hint, net, source_line(node))
        if self.problem.timings[node].latency:
            net = self.module.register(f"{hint}_s{stage + 1}", net, self._load_enable(stage))
        self.define(value, net, net.name if isinstance(net, Signal) else hint)
        if all(isinstance(operand, Const) or operand in self._steady for operand in value.operands):
            self._steady.add(value)

    def unit_inputs(self, node: Node, value: Apply) -> list[Net]:
        pairs = zip(value.args, value.function.params, strict=True)
        return [self.at(arg, self.table.start[node], param.dtype.bits) for arg, param in pairs]

    def own_unit(self, node: Node, value: Apply, flows: Callable[[int], Net]) -> None:
        stage, latency = self.table.start[node], self.problem.timings[node].latency
        result = self.shop.unit(
            value.function, self.unit_inputs(node, value), [flows(stage + n) for n in range(latency)]
        )
        self.define(value, result, self.problem.graph.names.get(value, result.name))

    def lookup(self, node: Node, flows: Callable[[int], Net]) -> None:
        assert node.result
        bank, module = node.bank, self.module
        answer = module.declare(f"{bank.name}_q", bank.width)
        inputs = {"ap_clk": CLOCK, "address0": self.inputs(node)[1], "ce0": flows(self.table.start[node])}
        core = self.shop.storage.cores.ram(bank, ("r",))
        self.shop.storage.owned[bank] = name = module.namer.fresh(f"u_{bank.name}")
        module.items.append(Instance(core, name, inputs, {"q0": answer}))
        self.define(node.result, answer, answer.name)


def source_line(node: Node) -> str:
    return f"line {node.span.line}: {node.span.text.strip()[:80]}" if node.span.line else ""


class Pipeline(Datapath):
    """A region. It starts in the cycle after `go`, and `done` is high in its last cycle."""

    def __init__(self, shop: Workshop, table: Timetable, name: str, go: Net) -> None:
        problem, repeats = table.problem, table.problem.graph.repeats
        last_wait = max(
            (table.start[node] for node in problem.graph.effects if problem.can_block(node)), default=-1
        )
        self.stages = stages = Stages(
            shop.module, name, table.depth, table.ii if repeats else None, last_wait
        )
        super().__init__(shop, table, stages.flows if table.ii == 1 else stages.advance.__getitem__)
        self._go = go
        self._written = problem.graph.by_target(Kind.WRITE)
        self._own: dict[Symbol, Signal] = {}
        self._fifo_waits: dict[int, list[Net]] = defaultdict(list)
        self._port_waits: dict[int, list[Net]] = defaultdict(list)
        self._bids: list[tuple[Node, Net]] = []
        for node in problem.nodes:
            self._node(node)
        self._print(problem.graph.of_kind(Kind.EVENT))
        again = [node.inputs[0] for node in problem.graph.of_kind(Kind.AGAIN)]
        next_one, another = (
            self.at(again[0], s, 1) if again else LOW for s in (table.ii - 1, table.depth - 1)
        )
        wants = stages.connect(go, next_one, self._fifo_waits, self._port_waits)
        for node, enable in self._bids:
            shop.storage.request(node.bank, {"req": both(wants[table.start[node]], enable)})
        shop.activity += stages.advance
        self.done = self.module.wire(f"{name}_done", both(stages.advance[-1], invert(another)))

    def _node(self, node: Node) -> None:
        if isinstance(node.result, Apply):
            self._unit(node, node.result)
        elif node.kind is Kind.COMPUTE:
            self.compute(node)
        elif node.kind is Kind.LOOKUP:
            self.lookup(node, self.stages.flows)
        elif node.kind in (Kind.READ, Kind.WRITE):
            self._register(node)
        elif node.kind in (Kind.LOAD, Kind.STORE):
            self._ram(node)
        elif node.kind in (Kind.GET, Kind.PUT):
            self._fifo(node)

    def _fires(self, node: Node, enable: Net) -> Net:
        return both(self.stages.advance[self.table.start[node]], enable)

    def _unit(self, node: Node, value: Apply) -> None:
        if node not in self.table.binding:
            self.own_unit(node, value, self.stages.flows)
            return
        valid = self.stages.valid[self.table.start[node]]
        is_staged = value.function in self.problem.context.crowded
        result = self.shop.shared_unit(
            value.function, self.table.binding[node], valid, self.unit_inputs(node, value), is_staged
        )
        self.define(value, result, self.problem.graph.names.get(value, result.name))

    def _register(self, node: Node) -> None:
        target, storage = node.target, self.shop.storage
        if node.result:
            if isinstance(target, Symbol):
                self._own[target] = held = self.module.declare(target.name, full_width(node.result))
            else:
                held = storage.answer(node.bank, "i")
            self.define(node.result, held, held.name)
            self._steady.update([] if target in self._written else [node.result])
            return
        enable, value = self.inputs(node)
        if isinstance(target, Symbol):
            first = self.problem.graph.initial.get(target)
            restart = (LOW, value) if first is None else (self._go, netlist.bits(first, value.width))
            self.module.update(self._own[target], restart, (self._fires(node, enable), value))
        else:
            storage.request(node.bank, {"o_ap_vld": self._fires(node, enable), "o": value})

    def _ram(self, node: Node) -> None:
        bank, port, storage = node.bank, self.table.binding[node], self.shop.storage
        enable, address, *data = self.inputs(node)
        fires = self._fires(node, enable)
        writing = {f"we{port}": HIGH, f"d{port}": data[0]} if data else {}
        storage.request(bank, {f"ce{port}": fires, f"address{port}": address, **writing})
        if self.problem.can_block(node):
            self._port_waits[self.table.start[node]].append(both(enable, invert(storage.answer(bank, "gnt"))))
            self._bids.append((node, enable))
        if node.result:
            answer: Net = storage.answer(bank, f"q{port}")
            if self.problem.needs_capture(node, self.table.ii):
                fresh = self.module.register(f"{bank.name}_fresh", fires)
                kept = self.module.register(f"{bank.name}_kept", answer, fresh)
                answer = self.module.wire(f"{bank.name}_item", netlist.mux(fresh, answer, kept))
            self.define(node.result, answer, self.problem.graph.names.get(node.result, f"{bank.name}_item"))

    def _fifo(self, node: Node) -> None:
        bank, stage, storage = node.bank, self.table.start[node], self.shop.storage
        enable, *item = self.inputs(node)
        fires = self._fires(node, enable)
        flag, end = ("full_n", (bank, "writer")) if item else ("empty_n", (bank, "reader"))
        answer: list[Net] = [] if item else [storage.answer(bank, "dout")]
        if node.tries:
            answer.append(storage.answer(bank, flag))
            fires = both(fires, answer[-1])
        elif self.problem.can_block(node):
            waits = both(enable, invert(storage.answer(bank, flag)))
            self._fifo_waits[stage].append(waits)
            self.shop.waits[end].append(both(self.stages.valid[stage], waits))
        storage.request(bank, {"write": fires, "din": item[0]} if item else {"read": fires})
        if not (isinstance(bank.buffer, Stream) and bank.buffer.register == "status"):
            self.shop.transfers.append(fires)
        if node.result:
            self.define(node.result, netlist.joined(*answer), f"{bank.name}_item")

    def _print(self, events: Sequence[Node]) -> None:
        # Within a cycle, the stages further on hold the older iterations.
        for node in sorted(events, key=lambda node: -self.table.start[node]):
            assert node.event
            enable, *nets = self.inputs(node)
            values = [(net, value.lo < 0) for net, value in zip(nets, node.inputs[1:], strict=True)]
            text = f"[allo:{self.shop.compiler.event_number(node.event)}]"
            self.module.items.append(Display(self._fires(node, enable), text, values, source_line(node)))
