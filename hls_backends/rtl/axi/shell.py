"""The top module of a design whose pins are not just its core's: it starts the core, and serves its edge."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from allo_like.ir.interface import ADDRESS_BITS, Interface, first_free, item_bytes, register_map
from allo_like.ir.names import Namer
from allo_like.ir.symbols import Buffer, Extent, Parameter, Stream, Symbol
from allo_like.lowering.layouts import banks
from hls_backends.manifest import FAULTS, Argument, Register
from hls_backends.rtl.axi.arguments import Edge
from hls_backends.rtl.axi.masters import BarrierPins, Bundle, Client, bus_bytes
from hls_backends.rtl.axi.slave import ControlSlave
from hls_backends.rtl.axi.streams import StreamPins
from hls_backends.rtl.building.workshop import Built
from hls_backends.rtl.compiler import Compiler
from hls_backends.rtl.netlist import (
    CLOCK,
    HIGH,
    LOW,
    RESET,
    Heading,
    Instance,
    Module,
    Net,
    Signal,
    bits,
    both,
    either,
    gate,
    invert,
    joined,
    mux,
    resized,
)
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.verilog import reserved_words


@dataclass(frozen=True)
class Outside:
    """What the user asked of the top module's pins."""

    #: By the unlowered top's parameters and results.
    interfaces: Mapping[Parameter, Interface]
    has_start: bool
    #: Whether a run never ends, so that registers are read as they change.
    endless: bool
    reset_low: bool
    has_slave: bool
    #: The words of the largest stateful RAM, which takes as many cycles to restore after a reset.
    restored_words: int = 0

    @property
    def control(self) -> Literal["ap_ctrl_hs", "s_axilite", "none"]:
        return "none" if not self.has_start else "s_axilite" if self.has_slave else "ap_ctrl_hs"

    @property
    def needs_shell(self) -> bool:
        plain = all(
            i.kind in ("ap_memory", "ap_none") and not isinstance(p, Extent)
            for p, i in self.interfaces.items()
        )
        return not plain or self.reset_low or self.control != "ap_ctrl_hs" or bool(self.restored_words)


class Shell:
    def __init__(
        self, compiler: Compiler, outside: Outside, edge: Edge, core: Built, returns: Mapping[Buffer, Signal]
    ) -> None:
        self.outside, self.edge, self.core, self.returns = outside, edge, core, returns
        self.cores = compiler.cores
        self.lowered = {param.name: param for param in compiler.design.top.signature}
        comment = f"{core.module.comment.partition(',')[0]} with its interfaces."
        self.module = module = Module(
            compiler.top_name, comment, Namer([*reserved_words(), compiler.top_name])
        )
        self.reset = RESET
        if outside.reset_low:
            del module.pins[RESET]
            self.reset = module.pin("ap_rst_n", 1, "input")
            module.assign(RESET, invert(self.reset))
        self.places = register_map(outside.interfaces)
        self.slave = None
        if outside.has_slave:
            self.slave = ControlSlave(module, first_free(self.places.values()), outside.has_start)
        self.bundles: dict[str, Bundle] = {}
        for interface in outside.interfaces.values():
            if interface.kind == "m_axi" and interface.bundle not in self.bundles:
                names = {
                    p.name for p, other in outside.interfaces.items() if other.bundle == interface.bundle
                }
                bus = bus_bytes([port for port in edge.ports if port.array.name in names], interface.width)
                self.bundles[interface.bundle] = Bundle(module, self.cores, interface.bundle, bus)
        self._handshake = {}
        if outside.control == "ap_ctrl_hs":
            self._handshake = {
                name: module.pin(f"ap_{name}", 1, "input" if name == "start" else "output")
                for name in ("start", "done", "idle", "ready")
            }
        self.status: Signal | None = None
        #: High while the core is held in reset, for its stateful RAMs to be restored.
        self.restoring = module.declare("restoring", 1) if outside.restored_words else None
        self._go, self._finished = module.declare("go", 1), module.declare("finished", 1)
        #: The net at each pin of the core.
        self._nets: dict[Signal, Signal] = {}
        self._clients: dict[str, list[Client]] = {name: [] for name in self.bundles}
        self._barriers: dict[str, list[BarrierPins]] = {name: [] for name in self.bundles}
        self._oversize: list[Net] = []
        #: The host's write to the last word of each register, and an item on each input stream.
        self._last_writes: list[Net] = []
        self._offered: list[Net] = []
        #: A run is not over until all of these are high.
        self._drained: list[Net] = []

    @property
    def masters(self) -> dict[str, Bundle]:
        """By the names of their arrays."""
        return {
            p.name: self.bundles[i.bundle] for p, i in self.outside.interfaces.items() if i.kind == "m_axi"
        }

    def _wire(self, pin: Signal) -> Signal:
        if pin not in self._nets:
            self._nets[pin] = self.module.declare(f"core_{pin.name}", pin.width)
        return self._nets[pin]

    def passed(self, pin: Signal) -> str:
        """Makes a pin of the core one of the top's, and returns its name there."""
        self._nets[pin] = self.module.pin(pin.name, pin.width, self.core.module.pins[pin])
        return self._nets[pin].name

    def _fifo(self, name: str, number: tuple[int, ...], is_output: bool) -> dict[str, Signal]:
        """The wires of one end of a FIFO, by role. The core has no pin for a role that it does not use."""
        stream = self.lowered[name]
        assert isinstance(stream, Stream)
        pins, width = self.core.pins.get(Bank(stream, number), {}), stream.dtype.bits
        roles = (
            {"din": width, "write": 1, "full_n": 1} if is_output else {"dout": width, "read": 1, "empty_n": 1}
        )
        wires = {
            role: self._wire(pins[role]) if role in pins else self.module.declare(f"{name}_{role}", size)
            for role, size in roles.items()
        }
        for role in ("din", "write", "read"):
            if role in roles and role not in pins:
                self.module.assign(wires[role], bits(0, roles[role]))
        return wires

    def connect(self, param: Parameter, argument: Argument) -> Argument:
        """Gives an argument that is not a RAM its pins or its register, and completes its description."""
        interface = self.outside.interfaces[param]
        self.module.items.append(Heading(f"{param.name}: {interface.kind}"))
        if place := self.places.get(param):
            signals = isinstance(param, Stream) or (argument.role == "result" and not argument.shape)
            register = Register(place.offset, place.words, place.handshake if signals else None)
            argument = replace(argument, register=register)
        if interface.kind == "m_axi":
            self._master(param, interface.bundle)
            return replace(argument, bundle=interface.bundle)
        if interface.kind in ("axis", "ap_fifo"):
            serial = self.edge.serials.get(param.name)
            ends = self._fifo(serial.stream.name if serial else param.name, (), argument.written)
            pins = StreamPins(self.module, self.cores, param, ends, serial.lanes if serial else None)
            port = pins.axis() if interface.kind == "axis" else pins.fifo()
            self._drained += pins.drained
            self._offered += [] if argument.written else [ends["empty_n"]]
            return replace(argument, stream=port)
        if isinstance(param, Symbol):
            return replace(argument, pin=self._scalar(param))
        lowered = self.lowered[param.name]
        assert isinstance(lowered, Buffer)
        if interface.kind == "ap_none":
            return replace(argument, pin=self.passed(self.returns[lowered]))
        self._registers(param, lowered, argument.written)
        return argument

    def _setting(self, param: Parameter, width: int, first: int = 0) -> Net:
        assert self.slave
        place = self.places[param]
        self._last_writes.append(self.slave.writes(place.handshake - 4))
        return self.slave.setting(param.name, place, width, first)

    def _has_settings(self) -> Net:
        """With no start, the core waits until the host has written each register or has sent an item."""
        module = self.module
        if not self._last_writes:
            return HIGH
        written = [module.state("written", (strobe, HIGH)) for strobe in self._last_writes]
        return module.state("started", (either(both(*written), *self._offered), HIGH))

    def _held(self, name: str, value: Net) -> Net:
        """The host may write the next run's arguments during this one."""
        return value if self.outside.endless else self.module.register(f"{name}_held", value, self._go)

    def _scalar(self, param: Symbol) -> str | None:
        module, lowered = self.module, self.lowered[param.name]
        assert isinstance(lowered, Symbol)
        pin, width = self.core.scalars[lowered], param.dtype.bits
        lo, hi = param.bounds if isinstance(param, Extent) and param.bounds else (0, 0)
        given = (
            self._setting(param, width, hi) if param in self.places else module.pin(pin.name, width, "input")
        )
        value = self._held(param.name, given) if param in self.places else given
        if isinstance(param, Extent):
            outside = either(
                gate(">", given, bits(hi, width)), gate("<", given, bits(lo, width)) if lo else LOW
            )
            self._oversize.append(module.wire(f"{param.name}_outside", outside))
            if self.outside.endless:
                value = module.register(f"{param.name}_safe", mux(self._oversize[-1], bits(hi, width), given))
        module.assign(self._wire(pin), value)
        return given.name if param not in self.places and isinstance(given, Signal) else None

    def _master(self, param: Parameter, bundle: str) -> None:
        base = self._held(param.name, self._setting(param, ADDRESS_BITS))
        for port in (port for port in self.edge.ports if port.array.name == param.name):
            requests = self.lowered[port.requests.name]
            assert isinstance(requests, Buffer)
            for number, _ in banks(requests):
                if Bank(requests, number) in self.core.pins:
                    replies = self._fifo(port.replies.name, number, False) if port.replies else {}
                    self._clients[bundle].append(
                        Client(port, base, self._fifo(requests.name, number, True), replies)
                    )
        for barrier in (barrier for barrier in self.edge.barriers if barrier.array.name == param.name):
            releases = [self._fifo(release.name, (), False) for release in barrier.releases]
            self._barriers[bundle].append(
                BarrierPins(param.name, self._fifo(barrier.arrival.name, (), True), releases)
            )

    def _registers(self, param: Parameter, lowered: Buffer, written: bool) -> None:
        module, slave, place, width = self.module, self.slave, self.places[param], lowered.dtype.bits
        assert slave
        if isinstance(lowered, Stream):
            ends = self._fifo(param.name, (), written)
            if written:
                module.assign(ends["full_n"], HIGH)
                slave.result(param.name, place, ends["din"], ends["write"])
            else:
                start = self._go if self.outside.has_start else LOW
                for role, net in zip(
                    ("dout", "empty_n"),
                    slave.live(param.name, place, width, start, ends["read"]),
                    strict=True,
                ):
                    module.assign(ends[role], net)
        elif lowered in self.returns:
            slave.result(param.name, place, self._wire(self.returns[lowered]), self._finished)
        else:
            size, elements = item_bytes(lowered.dtype), []
            for position, (number, _) in enumerate(banks(lowered)):
                pins = {
                    role: self._wire(pin)
                    for role, pin in self.core.pins.get(Bank(lowered, number), {}).items()
                }
                update = (pins["o_ap_vld"], pins["o"]) if "o" in pins else None
                value = slave.register(
                    f"{param.name}_{position}", place.offset + position * size, width, update
                )
                if "i" in pins:
                    module.assign(pins["i"], value)
                elements.append(resized(value, 8 * size, param.dtype.signed))
            slave.show(place.offset, joined(*reversed(elements)))
            self._last_writes.append(
                slave.writes(place.offset + (len(elements) - 1) * size + (width - 1) // 8)
            )

    def finish(self) -> None:
        module, outside, go = self.module, self.outside, self._go
        core = {pin.name: pin for pin in self.core.module.pins}
        draining = module.declare("draining", 1)
        for name, bundle in self.bundles.items():
            self._drained.append(bundle.serve(self._clients[name], self._barriers[name], go, draining))
        module.items.append(Heading("A run"))
        oversize = module.wire("oversize", either(*self._oversize))
        busy = module.state("busy", (go, HIGH), (self._finished, LOW))
        refused = LOW if outside.endless else oversize
        launch = both(go, invert(refused))
        # Held arguments are there a cycle after the start.
        launch = module.flag("launch", launch) if outside.has_slave else launch
        restored = invert(self.restoring or LOW)
        core_start = self._wire(core["ap_start"])
        module.assign(core_start, launch if outside.has_start else both(self._has_settings(), restored))
        over = module.wire("over", either(draining, self._wire(core["ap_done"])))
        module.update(draining, (either(RESET, self._finished), LOW), (either(over, both(go, refused)), HIGH))
        finished = both(over, *self._drained)
        if self._drained:
            finished = module.flag("drained", both(finished, invert(self._finished)))
        module.assign(self._finished, finished)
        events = [either(*(bundle.errors[n] for bundle in self.bundles.values())) for n in range(2)]
        faults = [self._fault(name, event, LOW) for name, event in zip(FAULTS, events, strict=False)]
        faults.append(oversize if outside.endless else self._fault(FAULTS[2], LOW, oversize))
        start: Net = HIGH
        if self.slave:
            start = self.slave.control(self._finished, busy) if outside.has_start else HIGH
            self.slave.finish(faults)
        elif self._oversize:
            self.status = module.output("ap_status", joined(*reversed(faults)))
        if self._handshake:
            start = self._handshake["start"]
            for name, net in {
                "done": self._finished,
                "ready": self._finished,
                "idle": invert(either(busy, start)),
            }.items():
                module.assign(self._handshake[name], net)
        module.assign(go, both(start, invert(busy), restored))
        self._place_core(core_start)
        module.finish()

    def _fault(self, name: str, event: Net, at_start: Net) -> Net:
        if event == at_start == LOW:
            return LOW
        return self.module.state(name, (self._go, at_start), (event, HIGH))

    def _core_reset(self, starts: Net) -> Signal:
        module = self.module
        if not self.restoring:
            return RESET
        restorer = self.cores.rendered("restorer", "cores/restorer.v.j2", words=self.outside.restored_words)
        inputs = {"ap_clk": CLOCK, "ap_rst": RESET, "starts": starts}
        name = module.namer.fresh("u_restorer")
        module.items.append(Instance(restorer, name, inputs, {"restoring": self.restoring}))
        module.assign(self._wire(RESET), either(RESET, self.restoring))
        return self._wire(RESET)

    def _place_core(self, starts: Net) -> None:
        self.module.items.append(Heading("The core"))
        self._nets |= {CLOCK: CLOCK, RESET: self._core_reset(starts)}
        inputs, outputs = (
            {
                pin.name: self._wire(pin)
                for pin, direction in self.core.module.pins.items()
                if direction == side
            }
            for side in ("input", "output")
        )
        self.instance = self.module.namer.fresh("u_core")
        self.module.items.append(Instance(self.core.module.name, self.instance, dict(inputs), outputs))
