"""The AXI4-Lite slave: Vitis's control registers, and a register for each argument."""

from __future__ import annotations

from collections.abc import Sequence

from allo_like.ir import interface
from allo_like.ir.interface import Place
from hls_backends.manifest import Slave
from hls_backends.rtl.netlist import (
    HIGH,
    LOW,
    RESET,
    Gate,
    Heading,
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
    part,
    resized,
)

PREFIX = "s_axi_control"


class ControlSlave:
    """Takes one write and one read at a time. Every output is a register."""

    def __init__(self, module: Module, status: int, has_interrupt: bool) -> None:
        self.module, self._width = module, (status + 3).bit_length()
        payloads = {
            "AW": {"ADDR": self._width},
            "W": {"DATA": 32, "STRB": 4},
            "B": {"RESP": 2},
            "AR": {"ADDR": self._width},
            "R": {"DATA": 32, "RESP": 2},
        }
        self._pins: dict[str, Signal] = {}
        for channel, payload in payloads.items():
            for pin, width in {"VALID": 1, "READY": 1, **payload}.items():
                ours = (channel in "RB") != (pin == "READY")
                name = f"{PREFIX}_{channel}{pin}"
                self._pins[channel + pin] = module.pin(name, width, "output" if ours else "input")
        # XRT wants this very name, which the namer avoids since it is a word of some C compilers.
        self._interrupt = Signal("interrupt", 1) if has_interrupt else None
        if self._interrupt:
            module.pins[self._interrupt] = "output"
        self.description = Slave(PREFIX, self._width, status, "interrupt" if has_interrupt else None)
        #: Whether the last run ended in a restart, which the host did not ask for just then.
        self._restarted = module.declare("restarted", 1)
        self._readable: dict[int, Net] = {}
        self._protocol()

    def _protocol(self) -> None:
        module, pins = self.module, self._pins
        module.items.append(Heading("The AXI4-Lite protocol"))

        def between(name: str, rises: Net, falls: Net) -> Signal:
            return module.state(name, (falls, LOW), (rises, HIGH))

        moved = {
            c: module.wire(f"{c.lower()}_moves", both(pins[f"{c}VALID"], pins[f"{c}READY"]))
            for c in ("AW", "W", "B", "AR", "R")
        }
        self._writing, self._reading = module.flag("writing", moved["W"]), module.flag("reading", moved["AR"])
        driven = {
            "AWREADY": invert(between("write_open", moved["AW"], moved["B"])),
            "WREADY": between("wants_data", moved["AW"], moved["W"]),
            "BVALID": between("written", self._writing, moved["B"]),
            "ARREADY": invert(between("read_open", moved["AR"], moved["R"])),
            "RVALID": between("answering", self._reading, moved["R"]),
            "BRESP": bits(0, 2),
            "RRESP": bits(0, 2),
        }
        for pin, net in driven.items():
            module.assign(pins[pin], net)
        self._write_word, self._read_word = (
            module.register(f"{name}_word", part(pins[f"{c}ADDR"], 2, self._width - 2), moved[c])
            for name, c in (("write", "AW"), ("read", "AR"))
        )
        self._data = module.register("write_data", pins["WDATA"], moved["W"])
        self._strobes = module.register("write_strobes", pins["WSTRB"], moved["W"])

    def _is_at(self, word: Signal, offset: int) -> Net:
        return gate("==", word, bits(offset // 4, word.width))

    def writes(self, offset: int) -> Net:
        """High in the cycle in which the host writes the byte."""
        return both(self._writing, self._is_at(self._write_word, offset), part(self._strobes, offset % 4, 1))

    def reads(self, offset: int) -> Net:
        return both(self._reading, self._is_at(self._read_word, offset))

    def bit(self, number: int) -> Net:
        """Of the word being written."""
        return part(self._data, number, 1)

    def show(self, offset: int, value: Net) -> None:
        """The host can read the value from `offset` on."""
        for low in range(0, value.width, 32):
            self._readable[offset + low // 8] = resized(
                part(value, low, min(32, value.width - low)), 32, False
            )

    def register(
        self, name: str, offset: int, width: int, update: tuple[Net, Net] | None = None, first: int = 0
    ) -> Net:
        """One that the host writes, a byte at a time. The design may `update` it too."""
        pieces: list[Net] = []
        for low in range(0, width, 8):
            size, byte = min(8, width - low), offset + low // 8
            own = [(update[0], part(update[1], low, size))] if update else []
            written = self.writes(byte), part(self._data, 8 * (byte % 4), size)
            piece = self.module.declare(f"{name}_byte{low // 8}", size)
            pieces.insert(0, self.module.update(piece, (RESET, bits(first >> low, size)), *own, written))
        return self.module.wire(name, joined(*pieces))

    def setting(self, name: str, place: Place, width: int, first: int = 0) -> Net:
        value = self.register(name, place.offset, width, first=first)
        self.show(place.offset, value)
        return value

    def _event(self, name: str, happens: Net, offset: int) -> Signal:
        """Stays high until the host has read it."""
        return self.module.state(name, (happens, HIGH), (self.reads(offset), LOW))

    def result(self, name: str, place: Place, value: Net, valid: Net) -> None:
        """Reading the low word freezes the others, so that the host gets one whole value."""
        module, width = self.module, value.width
        held = module.update(module.declare(name, width), (RESET, bits(0, width)), (valid, value))
        self.show(place.offset, part(held, 0, min(width, 32)))
        if width > 32:
            upper = module.declare(f"{name}_upper", width - 32)
            frozen = self.reads(place.offset), part(held, 32, upper.width)
            self.show(place.offset + 4, module.update(upper, (RESET, bits(0, upper.width)), frozen))
        self.show(place.handshake, self._event(f"{name}_valid", valid, place.handshake))

    def live(self, name: str, place: Place, width: int, start: Net, taken: Net) -> tuple[Net, Net]:
        """The item, and whether there is one. A commit copies the words, so the host may write on.

        The host's start is a commit too. A restart, when the words may be half new, repeats the last.
        """
        module, shadow = self.module, self.setting(f"{name}_shadow", place, width)
        asked = both(self.writes(place.handshake), self.bit(0))
        commits = module.wire(f"{name}_commits", either(asked, both(start, invert(self._restarted))))
        pending = module.state(f"{name}_pending", (either(asked, start), HIGH), (taken, LOW))
        self.show(place.handshake, pending)
        return module.register(f"{name}_item", shadow, commits), pending

    def control(self, finished: Net, busy: Net) -> Net:
        """The registers below the arguments'. Returns `ap_start`."""
        module = self.module
        module.items.append(Heading("Control and interrupts"))
        commanded = module.wire("commanded", self.writes(interface.CONTROL))
        restarts = module.state("auto_restart", (commanded, self.bit(7)))
        start = module.state("ap_start", (both(commanded, self.bit(0)), HIGH), (finished, restarts))
        module.update(self._restarted, (RESET, LOW), (finished, restarts))
        done = self._event("ap_done", finished, interface.CONTROL)
        enabled = module.state("global_enable", (self.writes(interface.GLOBAL_ENABLE), self.bit(0)))
        enables = self.setting("interrupt_enables", Place(interface.INTERRUPT_ENABLE, 1), 2)
        raised: list[Net] = []
        for number, event in enumerate(("done", "ready")):
            signal = module.declare(f"{event}_interrupt", 1)
            toggles = both(self.writes(interface.INTERRUPT_STATUS), self.bit(number))
            rises = both(finished, part(enables, number, 1))
            raised.insert(0, module.update(signal, (RESET, LOW), (rises, HIGH), (toggles, invert(signal))))
        pending = module.flag("interrupting", both(enabled, either(*raised)))
        assert self._interrupt
        module.assign(self._interrupt, pending)
        idle = invert(either(busy, start))
        self.show(
            interface.CONTROL,
            joined(pending, LOW, restarts, bits(0, 3), done, module.wire("ap_idle", idle), done, start),
        )
        self.show(interface.GLOBAL_ENABLE, enabled)
        self.show(interface.INTERRUPT_STATUS, joined(*raised))
        return start

    def finish(self, faults: Sequence[Net]) -> None:
        module = self.module
        module.items.append(Heading("What the host reads"))
        self.show(self.description.status, joined(*reversed(faults)))
        zero = bits(0, 32)
        words = [
            mux(self._is_at(self._read_word, at), word, zero) for at, word in sorted(self._readable.items())
        ]
        module.assign(
            self._pins["RDATA"],
            module.register(
                "read_data", Gate("|", tuple(words), 32) if len(words) > 1 else words[0], self._reading
            ),
        )
