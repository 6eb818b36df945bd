"""What a Verilog design looks like from outside: the contents of `manifest.json`.

The compiler writes it; the simulator, the synthesis flow and users read it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from allo_like.errors import Span
from allo_like.ir.expr import Expr
from allo_like.ir.stmt import Assert, Function, Print


@dataclass(frozen=True)
class Pin:
    name: str
    direction: Literal["input", "output"]
    width: int


@dataclass(frozen=True)
class RamPort:
    """The pin names of one `ap_memory` port. A read answers on `q` a cycle after `ce`, and holds."""

    address: str
    ce: str
    we: str | None
    d: str | None
    q: str | None


@dataclass(frozen=True)
class Bank:
    """The elements `array[start:stop:step, ...]`, addressed in row-major order.

    A bank of one element is a register outside the design: the design reads it on `read`, and sets it
    to `write` at each clock edge where `valid` is high. Any other bank is a RAM with up to two `ports`.
    A bank that the design never touches has no pins.
    """

    slices: tuple[tuple[int, int, int], ...]
    ports: tuple[RamPort, ...] = ()
    read: str | None = None
    write: str | None = None
    valid: str | None = None


@dataclass(frozen=True)
class Packed:
    """`factor` neighbours along `axis` of an array of `shape` share a word, the first in the low bits."""

    axis: int
    factor: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Argument:
    """A parameter or a result. Pins carry the low `width` bits of raw values."""

    name: str
    role: Literal["parameter", "result"]
    dtype: str
    width: int
    shape: tuple[int, ...]
    #: A scalar's pin. A parameter holds still from start to done; a result is valid with `ap_done`.
    pin: str | None = None
    banks: tuple[Bank, ...] = ()
    #: If this is set, `width`, `shape` and `banks` are those of the array of words.
    packed: Packed | None = None


@dataclass(frozen=True)
class Fifo:
    """Paths are hierarchical names below the top module."""

    name: str
    #: The FIFO core's instance; its register `count` is the fill.
    path: str
    width: int
    depth: int
    #: Wires that are high in each cycle in which the writer waits for room, or the reader for an item.
    writer_waits: str | None
    reader_waits: str | None
    writer: str | None
    reader: str | None


@dataclass(frozen=True)
class Process:
    name: str
    source: str
    #: A wire that is high in each cycle in which the process moves.
    moves: str


@dataclass(frozen=True)
class Manifest:
    """The top module has `ap_clk`, `ap_rst` (synchronous, active high) and the `ap_ctrl_hs` pins."""

    top: str
    device: str
    frequency_mhz: float
    pins: tuple[Pin, ...]
    #: The kernel's parameters in order, then its results.
    arguments: tuple[Argument, ...]
    fifos: tuple[Fifo, ...] = ()
    processes: tuple[Process, ...] = ()
    #: The design is deadlocked once no process has moved for this many cycles.
    patience: int = 16
    #: Whether anything is kept from call to call.
    stateful: bool = False
    format_version: int = 1


@dataclass(frozen=True)
class LoopReport:
    """One pipeline, as scheduled."""

    process: str
    #: The loops that were flattened into it, outermost first.
    loops: tuple[str, ...]
    span: Span
    requested_ii: int
    ii: int
    depth: int
    #: Iterations for each start, if that is a constant.
    iterations: int | None
    #: The recurrence or port that keeps the II above the request; empty if the request was met.
    limit: str

    @property
    def name(self) -> str:
        return self.loops[-1]


@dataclass(frozen=True)
class MemoryReport:
    name: str
    #: "port" for an argument's banks, which are outside the design; else "register", "ram" or "rom".
    kind: str
    banks: int
    words: int
    width: int
    #: The kind of RAM that was asked for: "lutram", "bram", "uram", "srl" or "auto".
    resource: str = "auto"
    #: The other arrays that live in it.
    sharers: tuple[str, ...] = ()


@dataclass(frozen=True)
class LinkReport:
    """A FIFO that lock step has made into registers. It never stalls."""

    name: str
    width: int
    #: As declared.
    depth: int
    #: The most items that are ever in flight.
    peak: int


@dataclass(frozen=True)
class Rtl:
    """The compiler's output."""

    #: The unlowered top function, whose signature is the calling convention.
    function: Function
    #: The text of each file of `rtl/`, by file name.
    files: dict[str, str]
    manifest: Manifest
    #: Simulation-only code prints `[allo:N] raw raw ...` in decimal for `events[N]`: a `Print` with the
    #: raw values of its expressions, a failed `Assert`, a failed `IN_BOUNDS` with the subscript and the
    #: extent, or a division by zero. All but a `Print` end the call.
    events: tuple[Print | Assert | Expr, ...]
    loops: tuple[LoopReport, ...]
    memories: tuple[MemoryReport, ...]
    #: Sentences about choices that cost cycles: processes kept in order, shared banks, grown FIFOs.
    notes: tuple[str, ...]
    #: From the schedule and the delay table, with no stalls. Cycles are None if they depend on data.
    estimated_cycles: int | None
    estimated_dsp: int
    estimated_mhz: float
    links: tuple[LinkReport, ...] = ()
