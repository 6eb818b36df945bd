"""The ports of the C++ top function, and which arguments reach the kernel through a copy on the chip."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from allo_like.analysis.effects import Effects
from allo_like.errors import ConfigError, KernelError
from allo_like.ir.interface import WIDEST_MASTER, Interface, Place, interfaces_of, item_bytes, register_map
from allo_like.ir.ports import is_free_running, ports_of
from allo_like.ir.scalars import AlloType
from allo_like.ir.stmt import Call, Design, Function, View, extent
from allo_like.ir.symbols import UNBOUNDED, Buffer, Parameter, Stream, Symbol
from allo_like.ir.visit import (
    expressions,
    loaded_by,
    loops_in,
    reachable,
    replaced,
    symbols_in,
    walk,
)
from allo_like.lowering.layouts import bindings, connected, with_exchanged
from hls_backends.vitis.bursts import is_sweep
from hls_backends.vitis.in_order import as_fifo
from hls_backends.vitis.patterns import Pattern, mapped_patterns, row_major
from hls_backends.vitis.settings import Settings


def sizes_of(array: Buffer) -> list[Symbol]:
    """The scalars that an array's shape depends on."""
    return symbols_in(*(extent(array, dim) for dim in range(len(array.shape))))


def lengths(function: Function) -> dict[Symbol, Buffer]:
    """The run-time extents, which are passed after all else, and an array that has each."""
    arrays = (p for p in function.signature if isinstance(p, Buffer) and p.dynamic)
    return {symbol: array for array in arrays for symbol in sizes_of(array) if symbol not in function.params}


def is_pointer(param: Symbol | Buffer) -> bool:
    return isinstance(param, Buffer) and bool(param.dynamic) and param.shape[0] == UNBOUNDED


def _stride(dtype: AlloType) -> int:
    """The bytes of an element behind a master or in registers. Vitis pads it to a power of two."""
    return 1 << (item_bytes(dtype) - 1).bit_length()


@dataclass(frozen=True)
class Port:
    param: Parameter
    interface: Interface
    written: bool = False
    #: The order of the copy on the chip. Without one, the kernel has the port itself.
    copy: Pattern | None = None
    #: Whether the copy is filled before the kernel runs.
    loaded: bool = False
    #: The copy is only a FIFO for each lane, since the kernel takes the elements in their order.
    streamed: bool = False

    @property
    def kind(self) -> str:
        return self.interface.kind

    @property
    def is_dense(self) -> bool:
        """Whether an array with `Dim`s comes at its run-time shape, and not at its greatest."""
        return self.kind == "m_axi" or self.copy is not None

    @property
    def movers(self) -> list[str]:
        return ["load"] * self.loaded + ["store"] * (self.written and self.copy is not None)

    @property
    def is_sequence(self) -> bool:
        """Whether it is an array that travels element by element."""
        return self.kind in ("axis", "ap_fifo") and not isinstance(self.param, Stream)

    @property
    def bus_bits(self) -> int:
        return self.interface.width or 8 * item_bytes(self.param.dtype)

    @property
    def lanes(self) -> int:
        """The elements in a beat of a stream."""
        return self.bus_bits // (8 * item_bytes(self.param.dtype))

    @property
    def stride(self) -> int:
        return _stride(self.param.dtype)


@dataclass(frozen=True)
class Shell:
    """What lies between the kernel and the outside."""

    #: The top's signature, then its `lengths`.
    ports: tuple[Port, ...]
    #: Whether it is a Vitis kernel, which XRT can start; otherwise it is IP for Vivado.
    is_kernel: bool = False
    #: The bundles that each array of each function may be behind.
    in_memory: Mapping[Buffer, frozenset[str]] = field(default_factory=dict)
    #: Sentences about requests that could not be met.
    notes: tuple[str, ...] = ()

    @property
    def wraps(self) -> bool:
        return any(port.copy for port in self.ports)

    @property
    def has_slave(self) -> bool:
        return any(port.kind in ("m_axi", "s_axilite") for port in self.ports)

    @property
    def places(self) -> dict[Parameter, Place]:
        return register_map({port.param: port.interface for port in self.ports}, _stride)

    @property
    def masters(self) -> dict[str, Port]:
        """Each bundle, with one of its ports."""
        return {port.interface.bundle: port for port in self.ports if port.kind == "m_axi"}


def bare_shell(design: Design) -> Shell:
    """For a test bench's reference, which is called like any function."""
    written = _written(design)
    params = (*design.top.signature, *lengths(design.top))
    return Shell(tuple(Port(param, Interface("ap_none"), param in written) for param in params))


def plan_ports(design: Design, source: Design, settings: Settings) -> tuple[Design, Shell]:
    """`design` has its processes outlined. `source` is from before that, and quicker to analyse."""
    return _Planner(design, source, settings).run()


def _written(design: Design) -> set[Buffer]:
    inputs = [stream for stream, is_output in ports_of(design).items() if not is_output]
    return Effects(design).of_function(design.top_name)[1].union(design.top.results).difference(inputs)


def _registers(design: Design) -> list[Stream]:
    return [stream for stream in ports_of(design) if stream.register]


def _interfaces(design: Design, settings: Settings) -> tuple[dict[Parameter, Interface], bool]:
    """With whether they make a Vitis kernel."""
    found, chosen = interfaces_of(design, settings.has_axi), design.interfaces
    # C++ cannot ask whether an AXI-Lite register has been written, so these keep their handshakes.
    found |= {p: Interface("axis" if settings.has_axi else "ap_fifo") for p in _registers(design)}
    # XRT cannot read a register back, so a kernel's scalar result goes to memory.
    scalars = [p for p in found if type(p) is Buffer and not p.shape and p.name not in chosen]
    is_kernel = settings.target == "vitis_hls" and all(
        p in scalars or given.kind in (("s_axilite",) if isinstance(p, Symbol) else ("m_axi", "axis"))
        for p, given in found.items()
    )
    if is_kernel:
        in_memory = {scalar.name: Interface("m_axi") for scalar in scalars}
        found = interfaces_of(replace(design, interfaces={**chosen, **in_memory}), axi=True)
        found |= dict.fromkeys(_registers(design), Interface("axis"))
    has_slave = any(given.kind in ("m_axi", "s_axilite") for given in found.values())
    found.update(dict.fromkeys(lengths(design.top), Interface("s_axilite" if has_slave else "ap_none")))
    return found, is_kernel


def _has_layout(array: Buffer) -> bool:
    return bool(array.banking or array.packing or array.memory)


def _bytes(array: Buffer) -> int:
    return array.size * item_bytes(array.dtype)


class _Planner:
    def __init__(self, design: Design, source: Design, settings: Settings) -> None:
        self.design, self.source, self.settings = design, source, settings
        interfaces, self.is_kernel = _interfaces(design, settings)
        written = _written(design)
        self.ports = [Port(param, interface, param in written) for param, interface in interfaces.items()]
        self.patterns = mapped_patterns(design, settings.configs.get("mappings"))
        self.notes = [
            f"the register {r.name} is on {interfaces[r].kind} pins, since C++ cannot poll AXI-Lite"
            for r in _registers(design)
        ]
        if settings.is_vivado_hls and is_free_running(design):
            self.notes.append("Vivado HLS cannot drain a loop, so the last items wait for further input")
        self.room = settings.board.copy_budget

    def run(self) -> tuple[Design, Shell]:
        arrays = [(n, p.param) for n, p in enumerate(self.ports) if type(p.param) is Buffer]
        for position, array in arrays:
            self.check(position, array)
        # The copies that the kernel cannot do without come first, then the small ones.
        arrays.sort(key=lambda entry: (not self.needs_copy(*entry), _bytes(entry[1])))
        for position, array in arrays:
            if self.needs_copy(position, array) or self.wants_copy(position, array):
                self.copy(position, array)
        self.decide_loads()
        self.stream_sequences()
        in_memory = self.strip_layouts()
        return self.design, Shell(tuple(self.ports), self.is_kernel, in_memory, tuple(self.notes))

    def check(self, position: int, array: Buffer) -> None:
        port = self.ports[position]
        if is_pointer(array) and port.kind != "m_axi":
            raise KernelError(
                f"{array.name} has a run-time length, which an on-chip port cannot take",
                array.span,
                remedy=f'give the array a constant extent, or use s.interface(s.{array.name}, "m_axi")',
            )
        if position in self.patterns and port.kind != "m_axi":
            self.notes.append(f"the mapping of {array.name} has no effect on {port.kind} pins")
            del self.patterns[position]
        if port.kind == "m_axi" and 8 * port.stride > WIDEST_MASTER:
            self.notes.append(f"the elements of {array.name} are too wide for an AXI master; use ap_memory")
        elif port.kind == "m_axi" and port.bus_bits > 8 * port.stride and self.settings.is_vivado_hls:
            self.notes.append(f"Vivado HLS cannot widen the master of {array.name} beyond an element")

    @cached_property
    def passed_down(self) -> list[tuple[Buffer, Buffer]]:
        return [(view.buffer, param) for param, view in bindings(self.design)]

    @cached_property
    def shared(self) -> dict[Buffer, bool]:
        """The arrays that several processes of one function use, and whether those must run at once."""
        found: dict[Buffer, bool] = {}
        for function in (f for f in self.design.functions.values() if f.dataflow):
            calls = (stmt for stmt in function.body if isinstance(stmt, Call))
            users = Counter(b for c in calls for b in {a.buffer for a in c.args if isinstance(a, View)})
            found.update({buffer: function.concurrent for buffer, count in users.items() if count > 1})
        return found

    def needs_copy(self, position: int, array: Buffer) -> bool:
        port = self.ports[position]
        if port.kind != "m_axi":
            return port.is_sequence or (port.kind == "s_axilite" and _has_layout(array))
        # A master has no banks, and serves one process.
        is_contended = any(self.shared.get(alias) for alias in connected(array, self.passed_down))
        return not array.shape or _has_layout(array) or position in self.patterns or is_contended

    def wants_copy(self, position: int, array: Buffer) -> bool:
        if self.ports[position].kind != "m_axi" or not self.settings.wrap_io or array.dynamic:
            return False
        aliases = connected(array, self.passed_down)
        if any(alias in self.shared for alias in aliases):
            return True
        is_chosen = array.name in self.design.interfaces
        return not ((is_chosen and self.design.top.concurrent) or self.moves_in_tiles(aliases, is_chosen))

    def moves_in_tiles(self, aliases: list[Buffer], is_chosen: bool) -> bool:
        """Whether the schedule has taken the copying of this array on itself."""
        is_marked = False
        for function in reachable(self.design):
            if not any(alias in function.signature for alias in aliases):
                continue
            sweeps = [loop for loop in loops_in(function.body) if is_sweep(loop, aliases)]
            is_marked |= any(loop.pipeline and loop.pipeline.burst for loop in sweeps)
            for stmt in walk(replaced(function.body, dict.fromkeys(sweeps, ()))):
                if any(b in aliases for b in (*loaded_by(*expressions(stmt)), getattr(stmt, "buffer", None))):
                    return False
        return is_chosen or is_marked

    def copy(self, position: int, array: Buffer) -> None:
        port = self.ports[position]
        if port.kind == "m_axi" and array.shape:
            if _bytes(array) > self.room:
                lost = ", and its partition, packing, memory or mapping has no effect"
                self.notes.append(
                    f"{array.name} is too large to copy onto {self.settings.board.name}, "
                    "so it stays in memory"
                    f"{lost * (_has_layout(array) or position in self.patterns)}; "
                    "move it in tiles with cache_read or cache_write"
                )
                return
            self.room -= _bytes(array)
        self.ports[position] = replace(port, copy=self.patterns.get(position) or row_major(array))

    def decide_loads(self) -> None:
        copied = {n: self.source.top.signature[n] for n, port in enumerate(self.ports) if port.copy}
        written = [p for n, p in copied.items() if self.ports[n].written and isinstance(p, Buffer)]
        outputs = self.only_outputs(written)
        for position, param in copied.items():
            port = self.ports[position] = replace(self.ports[position], loaded=param not in outputs)
            if port.is_sequence and port.written and port.loaded:
                raise KernelError(
                    f"{param.name} cannot be on {port.kind} pins, which go one way: "
                    "the kernel writes it, but also needs what it held",
                    param.span,
                    remedy="write every element before reading it, or use m_axi",
                )

    def only_outputs(self, written: list[Buffer]) -> set[Buffer]:
        source = self.source
        outputs = set(source.top.results)
        params = [param for param in written if param not in outputs]
        if not params:
            return outputs
        from allo_like.analysis.operands import inputs_among

        return outputs.union(params).difference(inputs_among(source, params, exact=False))

    def stream_sequences(self) -> None:
        """FIFOs need the copying and the kernel to run at once, and so the rules of dataflow to hold."""
        bundles = Counter(port.interface.bundle for port in self.ports if port.kind == "m_axi")
        overlaps = max(bundles.values(), default=1) == 1 and not any(
            p.loaded and p.written for p in self.ports
        )
        for position, port in enumerate(self.ports):
            if not (port.is_sequence and isinstance(array := port.param, Buffer)):
                continue
            fifo = (
                overlaps
                and not _has_layout(array)
                and as_fifo(self.design, self.design.top, array, port.lanes)
            )
            if fifo:
                self.design, self.ports[position] = fifo, replace(port, streamed=True)
            elif _bytes(array) > self.settings.board.copy_budget:
                raise ConfigError(
                    f"{array.name} is too large to copy onto {self.settings.board.name}, "
                    "and cannot be streamed",
                    array.span,
                    remedy="use each element once, in row-major order and at one place, or use m_axi",
                )

    def strip_layouts(self) -> dict[Buffer, frozenset[str]]:
        """What stays in memory is a plain array in every function. Returns those with their bundles."""
        bundles: dict[Buffer, set[str]] = defaultdict(set)
        for port in self.ports:
            if port.kind == "m_axi" and not port.copy and isinstance(port.param, Buffer):
                for alias in connected(port.param, self.passed_down):
                    bundles[alias].add(port.interface.bundle)
        plain = {b: replace(b, banking=(), packing=None, memory=None) for b in bundles if _has_layout(b)}
        if plain:
            self.design = with_exchanged(self.design, plain)
            self.ports = [
                replace(p, param=plain.get(p.param, p.param)) if isinstance(p.param, Buffer) else p
                for p in self.ports
            ]
        return {plain.get(buffer, buffer): frozenset(names) for buffer, names in bundles.items()}
