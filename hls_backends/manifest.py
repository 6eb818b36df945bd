"""What a Verilog design looks like from outside: the contents of `manifest.json`.

The compiler writes it; the simulator, the synthesis flow and users read it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
class Field:
    """A pin that carries the bits of a stream's item from `low` up. Any bits beyond `width` are padding."""

    pin: str
    low: int
    width: int


@dataclass(frozen=True)
class StreamPort:
    """An item moves at each edge at which `valid` and `ready` are both high.

    On `ap_fifo` pins the design's own signal is a strobe, which is high only while the other one is.
    An array travels in row-major order, `lanes` elements an item, each padded as in memory.
    """

    direction: Literal["input", "output"]
    valid: str
    ready: str
    #: The data first, then an `Axis` type's side channels.
    fields: tuple[Field, ...]
    lanes: int = 1
    #: For an output array: TLAST, high with its final item, and TKEEP, low for the bytes beyond its end.
    last: str | None = None
    keep: str | None = None


@dataclass(frozen=True)
class Register:
    """`words` words of 32 bits in the control slave, the low one first.

    It holds a scalar, the byte address of an `m_axi` array, or an array as it lies in memory. For a stream it
    holds one item: the host hands an input over by writing 1 to `handshake`, which reads 1 until the design
    has taken it; for an output, or a scalar result, `handshake` reads 1 once after each new value.
    """

    offset: int
    words: int
    handshake: int | None = None


@dataclass(frozen=True)
class Master:
    """An AXI4 master with all five channels, whose pins are `<prefix>_ARADDR` and so on. IDs are 0."""

    bundle: str
    prefix: str
    width: int


#: The bits of the status register or pin, from bit 0. Each start clears them.
FAULTS = ("read error", "write error", "size over its maximum")


@dataclass(frozen=True)
class Slave:
    """The AXI4-Lite slave, with the pins `<prefix>_AWADDR` and so on. Below 0x10 it has Vitis's registers."""

    prefix: str
    address_width: int
    #: The offset of the status register; see `FAULTS`.
    status: int
    #: A pin that is high while an enabled interrupt is pending. A free-running design has none.
    interrupt: str | None


@dataclass(frozen=True)
class Argument:
    """A parameter, a run-time extent or a result. Pins carry the low `width` bits of raw values."""

    name: str
    role: Literal["parameter", "extent", "result"]
    dtype: str
    width: int
    shape: tuple[int, ...]
    #: A scalar's pin. A parameter holds still from start to done; a result is valid with `ap_done`.
    pin: str | None = None
    banks: tuple[Bank, ...] = ()
    #: If this is set, `width`, `shape` and `banks` are those of the array of words.
    packed: Packed | None = None
    #: "ap_none", "ap_memory", "ap_fifo", "axis", "s_axilite" or "m_axi".
    interface: str = "ap_none"
    #: Whether the design writes it, or for a stream, gives its items.
    written: bool = False
    #: What an element takes in memory: little-endian, and sign- or zero-extended. An `m_axi` array is dense
    #: and row-major, and its address is a multiple of this or of 8.
    item_bytes: int = 0
    bundle: str | None = None
    register: Register | None = None
    stream: StreamPort | None = None
    #: `(dimension, name of an extent)` for each size that is set at run time. `shape` has its maximum.
    extents: tuple[tuple[int, str], ...] = ()
    #: Of an extent.
    maximum: int | None = None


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
    #: It goes on moving for a while after its last item, until it counts as waiting.
    polls: bool = False
    #: Wires that are high while it waits for the memory or a top-level stream.
    edge_waits: tuple[str, ...] = ()

    @property
    def may_idle(self) -> bool:
        """If it stands still, it may only be waiting for the outside."""
        return self.polls or bool(self.edge_waits)


@dataclass(frozen=True)
class Manifest:
    """The top module's clock is `ap_clk`, and its reset is synchronous."""

    top: str
    device: str
    frequency_mhz: float
    pins: tuple[Pin, ...]
    #: The kernel's parameters in order, then its run-time extents, then its results.
    arguments: tuple[Argument, ...]
    fifos: tuple[Fifo, ...] = ()
    processes: tuple[Process, ...] = ()
    #: The design is deadlocked once no process has moved for this many cycles.
    patience: int = 16
    #: Whether anything is kept from call to call.
    stateful: bool = False
    #: "ap_rst", or "ap_rst_n" if it is active low.
    reset: str = "ap_rst"
    #: What starts a run: the `ap_ctrl_hs` pins, the slave's register 0, or the end of the reset.
    control: Literal["ap_ctrl_hs", "s_axilite", "none"] = "ap_ctrl_hs"
    #: It is never done, whatever starts it.
    free_running: bool = False
    slave: Slave | None = None
    masters: tuple[Master, ...] = ()
    #: The pin with the `FAULTS` of a design that has run-time extents and no slave.
    status: str | None = None
    #: The top module's wire that is high after a reset, until the stateful RAMs are restored.
    restoring: str | None = None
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


class FifoEnd(NamedTuple):
    #: The array of FIFOs, and the one among them.
    stream: str
    fifo: str


class Step(NamedTuple):
    """When a process in lock step runs, counted in the cycles in which its group moves."""

    #: The `Process` of the manifest that stands for the whole group.
    group: str
    start: int
    cycles: int
    #: Of one run of the group. This and `cycles` are 0 if they depend on run-time sizes.
    period: int


@dataclass(frozen=True)
class Node:
    """A process in the dataflow graph. Names are hierarchical, as in the manifest."""

    name: str
    #: The `process` of its `LoopReport`s.
    function: str
    #: Its place in a grid, with which its name ends.
    point: tuple[int, ...]
    span: Span
    #: Arrays, but for those that it keeps to itself.
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    gets: tuple[FifoEnd, ...]
    puts: tuple[FifoEnd, ...]
    step: Step | None = None


class RoundTrips(NamedTuple):
    """How often a design waits for memory."""

    reads: int = 0
    writes: int = 0

    def cycles(self, read_latency: int, write_latency: int) -> int:
        return self.reads * read_latency + self.writes * write_latency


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
    nodes: tuple[Node, ...] = ()
    #: Of a run. The estimated cycles leave out how long the memory takes to answer them.
    round_trips: RoundTrips = field(default_factory=RoundTrips)
