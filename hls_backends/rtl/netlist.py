"""The netlist: modules of wires, registers and instances, with every width explicit.

Widths are checked as a net is made; drivers and combinational loops by `Module.finish`.
"""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from allo_like.errors import InternalError
from allo_like.ir.names import Namer


@dataclass(frozen=True, eq=False, slots=True)
class Signal:
    name: str
    width: int


@dataclass(frozen=True, slots=True)
class Bits:
    value: int
    width: int


@dataclass(frozen=True, slots=True)
class Slice:
    signal: Signal
    low: int
    width: int


@dataclass(frozen=True, slots=True)
class Gate:
    """A Verilog operator. `{}` joins its operands, highest first, and `{{}}` repeats its one operand.

    A signed gate or a product takes its context from Verilog's rules, so it has to drive a wire directly.
    """

    op: str
    args: tuple[Net, ...]
    width: int
    signed: bool = False


Net = Signal | Bits | Slice | Gate

LOW, HIGH = Bits(0, 1), Bits(1, 1)
CLOCK, RESET = Signal("ap_clk", 1), Signal("ap_rst", 1)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def require(holds: bool, rule: str) -> None:
    if not holds:
        raise InternalError(f"invalid netlist: {rule}")


def bits(value: int, width: int) -> Bits:
    return Bits(value & (1 << width) - 1, width)


def gate(op: str, left: Net, right: Net, signed: bool = False) -> Net:
    require(left.width == right.width or op in ("<<", ">>", ">>>"), f"the operands of {op} differ in width")
    return Gate(op, (left, right), 1 if op in _COMPARISONS else left.width, signed)


def product(left: Net, right: Net, width: int, signed: bool) -> Net:
    require(max(left.width, right.width) <= width, "a product is narrower than its operands")
    return Gate("*", (left, right), width, signed)


def invert(net: Net) -> Net:
    if isinstance(net, Bits):
        return bits(~net.value, net.width)
    return net.args[0] if isinstance(net, Gate) and net.op == "~" else Gate("~", (net,), net.width)


def _reduction(op: str, nets: Iterable[Net], neutral: Bits) -> Net:
    args = tuple(dict.fromkeys(net for net in nets if net != neutral))
    require(all(net.width == neutral.width for net in args), f"the operands of {op} differ in width")
    if invert(neutral) in args:
        return invert(neutral)
    return Gate(op, args, neutral.width) if len(args) > 1 else next(iter(args), neutral)


def both(*nets: Net) -> Net:
    return _reduction("&", nets, HIGH)


def either(*nets: Net) -> Net:
    return _reduction("|", nets, LOW)


def mux(condition: Net, yes: Net, no: Net) -> Net:
    require(condition.width == 1 and yes.width == no.width, "the operands of ?: differ in width")
    if isinstance(condition, Bits) or yes == no:
        return no if condition == LOW else yes
    return Gate("?:", (condition, yes, no), yes.width)


def one_hot(choices: Sequence[tuple[Net, Net]]) -> Net:
    """The value whose condition is high. At most one is; with none, the result means nothing."""
    conditions: dict[Net, list[Net]] = {}
    for condition, value in choices:
        conditions.setdefault(value, []).append(condition)
    cases = [(either(*any_of), value) for value, any_of in conditions.items()]
    if len(cases) <= 2:
        return mux(cases[0][0], cases[0][1], cases[-1][1])
    zero = Bits(0, cases[0][1].width)
    return _reduction("|", (mux(condition, value, zero) for condition, value in cases), zero)


def joined(*parts: Net) -> Net:
    """The first part is the highest."""
    args = tuple(part for part in parts if part.width)
    return args[0] if len(args) == 1 else Gate("{}", args, sum(part.width for part in args))


def part(net: Net, low: int, width: int) -> Net:
    """Some bits of wiring: a signal, a constant, or slices and joins of them."""
    require(low >= 0 and low + width <= net.width, "a slice is outside its net")
    if width == net.width:
        return net
    match net:
        case Bits():
            return bits(net.value >> low, width)
        case Signal():
            return Slice(net, low, width)
        case Slice():
            return Slice(net.signal, net.low + low, width)
    if net.op == "{{}}":
        return repeated(net.args[0], width)
    require(net.op == "{}", "only wiring can be sliced")
    pieces: list[Net] = []
    for piece in reversed(net.args):
        first, last = max(low, 0), min(low + width, piece.width)
        if first < last:
            pieces.insert(0, part(piece, first, last - first))
        low -= piece.width
    return joined(*pieces)


def repeated(bit: Net, count: int) -> Net:
    if isinstance(bit, Bits):
        return bits(-bit.value, count)
    return bit if count == 1 else Gate("{{}}", (bit,), count)


def resized(net: Net, width: int, signed: bool) -> Net:
    if width <= net.width:
        return part(net, 0, width)
    if isinstance(net, Bits):
        return bits(net.value - (signed * (net.value >> net.width - 1) << net.width), width)
    return joined(repeated(part(net, net.width - 1, 1) if signed else LOW, width - net.width), net)


def leaves(net: Net) -> Iterator[Signal | Slice]:
    if isinstance(net, Gate):
        for arg in net.args:
            yield from leaves(arg)
    elif not isinstance(net, Bits):
        yield net


def signals(nets: Iterable[Net]) -> Iterator[Signal]:
    return (leaf.signal if isinstance(leaf, Slice) else leaf for net in nets for leaf in leaves(net))


@dataclass(slots=True)
class Wire:
    signal: Signal
    value: Net
    #: The signal was declared ahead, as a pin or by `Module.declare`.
    declared: bool = False
    comment: str = ""


@dataclass(slots=True)
class Register:
    signal: Signal
    #: `(condition, value)`; the first that holds wins, and with none the register keeps its value.
    updates: Sequence[tuple[Net, Net]]


@dataclass(slots=True)
class FlipFlops(Register):
    """A register that synthesis may not make part of a shift register."""


@dataclass(slots=True)
class Instance:
    module: str
    name: str
    inputs: dict[str, Net]
    outputs: dict[str, Signal]


@dataclass(slots=True)
class Display:
    """Prints in simulation when `condition` is high at a clock edge."""

    condition: Net
    text: str
    #: Each value, and whether it is signed.
    values: Sequence[tuple[Net, bool]]
    comment: str


@dataclass(slots=True)
class Heading:
    text: str


Item = Wire | Register | Instance | Display | Heading


def read_by(item: Item) -> list[Net]:
    match item:
        case Wire():
            return [item.value]
        case Register():
            return [CLOCK, *(net for update in item.updates for net in update)]
        case Instance():
            return list(item.inputs.values())
        case Display():
            return [CLOCK, item.condition, *(value for value, _ in item.values)]
    return []


def driven_by(item: Item) -> list[Signal]:
    if isinstance(item, Instance):
        return list(item.outputs.values())
    return [item.signal] if isinstance(item, Wire | Register) else []


@dataclass
class Module:
    name: str
    comment: str
    namer: Namer
    pins: dict[Signal, Literal["input", "output"]] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)
    #: Signals that only a test bench reads.
    probes: list[Signal] = field(default_factory=list)
    #: Bits that nothing reads; `finish` finds them.
    unused: list[Net] = field(default_factory=list)

    def __post_init__(self) -> None:
        for signal in (CLOCK, RESET):
            self.pins[signal] = "input"
            self.namer.name(signal, signal.name)

    def declare(self, hint: str, width: int) -> Signal:
        """A signal whose driver comes later."""
        return Signal(self.namer.fresh(hint), width)

    def pin(self, hint: str, width: int, direction: Literal["input", "output"]) -> Signal:
        signal = self.declare(hint, width)
        self.pins[signal] = direction
        return signal

    def assign(self, signal: Signal, value: Net) -> None:
        require(signal.width == value.width, f"{signal.name} is assigned another width")
        self.items.append(Wire(signal, value, declared=True))

    def output(self, hint: str, value: Net) -> Signal:
        signal = self.pin(hint, value.width, "output")
        self.assign(signal, value)
        return signal

    def wire(self, hint: str, value: Net, comment: str = "") -> Net:
        """Names a net, unless it is a signal or a constant already."""
        if isinstance(value, Signal | Bits):
            return value
        signal = self.declare(hint, value.width)
        self.items.append(Wire(signal, value, comment=comment))
        return signal

    def probe(self, hint: str, value: Net) -> Signal:
        signal = self.declare(hint, value.width)
        self.items.append(Wire(signal, value))
        self.probes.append(signal)
        return signal

    def update(self, signal: Signal, *updates: tuple[Net, Net]) -> Signal:
        """Makes a declared signal a register."""
        fits = all(condition.width == 1 and value.width == signal.width for condition, value in updates)
        require(fits, f"{signal.name} is assigned another width")
        self.items.append(Register(signal, [update for update in updates if update[0] != LOW]))
        return signal

    def register(self, hint: str, value: Net, enable: Net = HIGH) -> Signal:
        return self.update(self.declare(hint, value.width), (enable, value))

    def state(self, hint: str, *updates: tuple[Net, Net]) -> Signal:
        """A one-bit register that reset clears."""
        return self.update(self.declare(hint, 1), (RESET, LOW), *updates)

    def flag(self, hint: str, value: Net) -> Signal:
        """A `state` that takes the value at every edge."""
        return self.state(hint, (HIGH, value))

    def finish(self) -> None:
        """Drops what no output needs, and checks the rest."""
        drivers: dict[Signal, Item] = {}
        for item in self.items:
            for signal in driven_by(item):
                require(
                    signal not in drivers and self.pins.get(signal) != "input",
                    f"{signal.name} has two drivers",
                )
                drivers[signal] = item
        roots = [item for item in self.items if isinstance(item, Instance | Display | Heading)]
        outputs = [signal for signal, direction in self.pins.items() if direction == "output"]
        live = {id(item) for item in roots}
        pending = [*outputs, *self.probes, *signals(net for item in roots for net in read_by(item))]
        while pending:
            signal = pending.pop()
            require(signal in drivers or self.pins.get(signal) == "input", f"{signal.name} has no driver")
            if signal in drivers and id(item := drivers[signal]) not in live:
                live.add(id(item))
                pending.extend(signals(read_by(item)))
        self.items = [item for item in self.items if id(item) in live]
        wires = {item.signal: set(signals([item.value])) for item in self.items if isinstance(item, Wire)}
        try:
            graphlib.TopologicalSorter(wires).prepare()
        except graphlib.CycleError as cycle:
            require(False, f"a combinational loop: {' -> '.join(signal.name for signal in cycle.args[1])}")
        self._find_unused(outputs)

    def _find_unused(self, outputs: Sequence[Signal]) -> None:
        driven = (signal for item in self.items for signal in driven_by(item))
        unread = {signal: (1 << signal.width) - 1 for signal in (*self.pins, *driven)}
        for leaf in (
            *outputs,
            *(leaf for item in self.items for net in read_by(item) for leaf in leaves(net)),
        ):
            signal, low = (leaf.signal, leaf.low) if isinstance(leaf, Slice) else (leaf, 0)
            unread[signal] &= ~((1 << leaf.width) - 1 << low)
        for signal, mask in unread.items():
            if mask:
                low = (mask & -mask).bit_length() - 1
                self.unused.append(part(signal, low, mask.bit_length() - low))
