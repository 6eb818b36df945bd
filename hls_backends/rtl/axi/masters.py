"""An AXI4 master for each bundle, with a reader or a writer for each port."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hls_backends.manifest import Master, MemoryReport
from hls_backends.rtl.axi.ports import PAGE, Port, granule_bytes, offset_bits
from hls_backends.rtl.building.storage import Cores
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
    invert,
    part,
)

#: Requests that a reader has in flight. It keeps its rate until the latency is about half of this.
_LOOKAHEAD = 256
#: Bursts that a master has in flight, each way.
_IN_FLIGHT = 128
_LONGEST_READ, _LONGEST_WRITE = 32, 16
#: What is the same in every burst: ID 0, INCR, and a normal access that may be buffered.
_FIXED = {
    "ID": bits(0, 1),
    "BURST": bits(1, 2),
    "LOCK": LOW,
    "CACHE": bits(3, 4),
    "PROT": bits(0, 3),
    "QOS": bits(0, 4),
}


@dataclass(frozen=True)
class Geometry:
    """The sizes of one reader or writer."""

    writes: bool
    blocking: bool
    #: In bytes.
    bus: int
    chunk: int
    granule: int
    #: The width of a byte offset.
    offset: int
    #: The depths of its FIFOs, and the most beats in a burst.
    beats: int
    steps: int
    burst: int

    @staticmethod
    def of(port: Port, bus: int) -> Geometry:
        steps = min(_power(2 * port.count, 8), _LOOKAHEAD)
        spanned = -(-steps * port.chunk_bytes // bus) if port.sequential else steps
        # Short of the whole lookahead, half of it covers the latency.
        beats = _power(spanned // 2, 4)
        burst = max(2, min(_LONGEST_WRITE, beats // 2) if port.writes else min(_LONGEST_READ, beats // 4))
        if port.writes:
            # A burst has to be whole before it goes, and the next one fills meanwhile.
            burst = burst if port.sequential else 2
            beats = 2 * burst + 6
        sizes = bus, port.chunk_bytes, granule_bytes(port.array), offset_bits(port.array)
        return Geometry(port.writes, port.blocking, *sizes, beats, steps, min(burst, PAGE // bus))

    @property
    def granules(self) -> int:
        return self.bus // self.granule

    @property
    def wanted(self) -> int:
        return self.chunk // self.granule

    @property
    def log_bus(self) -> int:
        return self.bus.bit_length() - 1

    # The widths of a beat's number, of a granule's number in a beat, and of a request.

    @property
    def beat(self) -> int:
        return self.offset - self.log_bus

    @property
    def first(self) -> int:
        return max(1, self.granules.bit_length() - 1)

    @property
    def request(self) -> int:
        return self.offset + self.wanted + 8 * self.chunk * self.writes


def _power(at_least: int, floor: int) -> int:
    return max(floor, 1 << (at_least - 1).bit_length())


def bus_bytes(ports: Sequence[Port], width: int | None) -> int:
    """With no `width`, the narrowest bus that gives a request a beat."""
    return width // 8 if width else _power(max((port.chunk_bytes for port in ports), default=0), 4)


@dataclass(frozen=True)
class Client:
    """One instance of a port: its array's address, and the core's pins for its two FIFOs, by role."""

    port: Port
    base: Net
    requests: Mapping[str, Signal]
    replies: Mapping[str, Signal]


@dataclass(frozen=True)
class BarrierPins:
    """The core's pins for the FIFOs of an array's barrier, by role."""

    array: str
    arrival: Mapping[str, Signal]
    releases: Sequence[Mapping[str, Signal]]


class Bundle:
    def __init__(self, module: Module, cores: Cores, name: str, bus: int) -> None:
        self.module, self.cores, self.name, self.bus = module, cores, name, bus
        self.description = Master(name, f"m_axi_{name}", 8 * bus)
        self.memories: list[MemoryReport] = []
        self.notes: list[str] = []
        self._pins = {
            pin: module.pin(f"m_axi_{name}_{pin}", width, "output" if ours else "input")
            for pin, width, ours in _channels(bus)
        }
        #: High with each answer that is SLVERR or DECERR.
        self.errors = [both(self._pins[f"{c}VALID"], part(self._pins[f"{c}RESP"], 1, 1)) for c in "RB"]

    def serve(
        self, clients: Sequence[Client], barriers: Sequence[BarrierPins], start: Net, flush: Net
    ) -> Net:
        """Returns whether all that was written has reached memory."""
        module, pins = self.module, self._pins
        module.items.append(Heading(f"The master {self.name}"))
        settled = module.declare(f"{self.name}_settled", 1)
        inputs: dict[str, Net] = {"ap_clk": CLOCK, "ap_rst": RESET}
        outputs = {"settled": settled}
        readers, writers = ([c for c in clients if c.port.writes == writes] for writes in (False, True))
        closed = [(barrier, module.declare(f"{barrier.array}_closed", 1)) for barrier in barriers]

        def waits(client: Client) -> list[Net]:
            return [flag for barrier, flag in closed if barrier.array == client.port.array.name]

        for number, client in enumerate(readers):
            self._reader(client, f"reader{number}", either(start, *waits(client)), inputs, outputs)
        empty = [
            self._writer(c, f"writer{n}", either(flush, *waits(c)), settled, inputs, outputs)
            for n, c in enumerate(writers)
        ]
        for barrier, flag in closed:
            own = (net for c, net in zip(writers, empty, strict=True) if c.port.array.name == barrier.array)
            self._barrier(barrier, flag, both(settled, *own))
        used = ["ARVALID", "ARREADY", "ARADDR", "ARLEN", "RVALID"] * bool(readers) + ["RLAST"] * (
            len(readers) > 1
        )
        used += [pin for pin in pins if pin[0] == "W"] * bool(writers)
        used += ["AWVALID", "AWREADY", "AWADDR", "AWLEN", "BVALID"] * bool(writers)
        tied: dict[str, Net] = {"RREADY": HIGH, "BREADY": HIGH}
        for channel in ("AR", "AW"):
            tied |= {
                channel + pin: net
                for pin, net in {**_FIXED, "SIZE": bits(self.bus.bit_length() - 1, 3)}.items()
            }
        for pin, signal in pins.items():
            if module.pins[signal] == "input":
                inputs |= {pin: signal} if pin in used else {}
            elif pin in used:
                outputs[pin] = signal
            else:
                module.assign(signal, tied.get(pin, bits(0, signal.width)))
        if not clients:
            return HIGH
        shape = {"bus": self.bus, "readers": len(readers), "writers": len(writers), "in_flight": _IN_FLIGHT}
        master = self.cores.rendered("axi_master", "axi/master.v.j2", **shape)
        module.items.append(Instance(master, module.namer.fresh(f"u_{self.name}"), inputs, outputs))
        return both(settled, *empty)

    def _barrier(self, barrier: BarrierPins, closed: Signal, written: Net) -> None:
        module = self.module
        opens = module.wire(f"{barrier.array}_opens", both(closed, written))
        module.update(closed, (either(RESET, opens), LOW), (barrier.arrival["write"], HIGH))
        owed = []
        for release in barrier.releases:
            owed.append(module.state(f"{barrier.array}_released", (opens, HIGH), (release["read"], LOW)))
            module.assign(release["empty_n"], owed[-1])
            module.assign(release["dout"], HIGH)
        module.assign(barrier.arrival["full_n"], invert(either(closed, *owed)))

    def _place(
        self, client: Client, role: str, inputs: dict[str, Net], outputs: dict[str, Signal]
    ) -> Instance:
        """What a reader and a writer have in common. The master's `inputs` and `outputs` gain its wires."""
        module, port = self.module, client.port
        geometry, kind = Geometry.of(port, self.bus), "writer" if port.writes else "reader"
        widths = {"burst": 72, "burst_valid": 1, "burst_taken": 1}
        widths |= {"data": 9 * self.bus, "data_taken": 1} if port.writes else {"data_valid": 1}
        wires = {pin: module.declare(f"{self.name}_{role}_{pin}", width) for pin, width in widths.items()}
        given = {pin: wire for pin, wire in wires.items() if pin in ("burst", "burst_valid", "data")}
        taken = {pin: wire for pin, wire in wires.items() if pin not in given}
        inputs |= {f"{role}_{pin}": wire for pin, wire in given.items()}
        outputs |= {f"{role}_{pin}": wire for pin, wire in taken.items()}
        asked = {f"request_{pin}": client.requests[pin] for pin in ("din", "write")}
        instance = Instance(
            self.cores.rendered(f"axi_{kind}", f"axi/{kind}.v.j2", g=geometry),
            module.namer.fresh(f"u_{port.array.name}_{kind}"),
            {"ap_clk": CLOCK, "ap_rst": RESET, "base": client.base, **asked, **taken},
            {"request_full_n": client.requests["full_n"], **given},
        )
        module.items.append(instance)
        if (
            port.sequential
            and 2 * port.chunk_bytes <= self.bus <= port.count * port.chunk_bytes // _LOOKAHEAD
        ):
            self.notes.append(
                f"{port.array.name} moves {port.chunk_bytes} of its bus's {self.bus} bytes a cycle; "
                "unrolling the loop that uses it would move more"
            )
        self.memories.append(
            MemoryReport(f"{port.array.name}'s {kind}", "ram", 1, geometry.beats, 8 * self.bus)
        )
        return instance

    def _reader(
        self, client: Client, role: str, forget: Net, inputs: dict[str, Net], outputs: dict[str, Signal]
    ) -> None:
        instance = self._place(client, role, inputs, outputs)
        instance.inputs |= {
            "forget": forget,
            "data": self._pins["RDATA"],
            "reply_read": client.replies["read"],
        }
        instance.outputs |= {f"reply_{pin}": client.replies[pin] for pin in ("dout", "empty_n")}

    def _writer(
        self,
        client: Client,
        role: str,
        flush: Net,
        settled: Net,
        inputs: dict[str, Net],
        outputs: dict[str, Signal],
    ) -> Net:
        instance = self._place(client, role, inputs, outputs)
        instance.inputs["flush"] = HIGH if client.port.blocking else flush
        instance.outputs["empty"] = empty = self.module.declare(f"{self.name}_{role}_empty", 1)
        if client.port.blocking:
            self.module.assign(client.replies["empty_n"], both(empty, settled))
            self.module.assign(client.replies["dout"], HIGH)
        return empty


def _channels(bus: int) -> Iterator[tuple[str, int, bool]]:
    """Each pin, its width, and whether the master drives it."""
    address = {"ADDR": 64, "LEN": 8, "SIZE": 3, **{pin: net.width for pin, net in _FIXED.items()}}
    payloads = {
        "AW": address,
        "W": {"DATA": 8 * bus, "STRB": bus, "LAST": 1},
        "B": {"ID": 1, "RESP": 2},
        "AR": address,
        "R": {"ID": 1, "DATA": 8 * bus, "RESP": 2, "LAST": 1},
    }
    for channel, payload in payloads.items():
        ours = channel not in "RB"
        yield from ((channel + pin, width, ours) for pin, width in {"VALID": 1, **payload}.items())
        yield f"{channel}READY", 1, not ours
