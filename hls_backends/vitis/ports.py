"""Chooses the top function's ports, and which arguments reach the kernel through a copy on the chip."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from allo_like.analysis.effects import Effects
from allo_like.errors import ConfigError, KernelError
from allo_like.ir.interface import WIDEST_MASTER, Interface, interfaces_of, item_bytes
from allo_like.ir.ports import ports_of
from allo_like.ir.stmt import Call, Design, Store, View
from allo_like.ir.symbols import Buffer, Parameter, Stream, Symbol
from allo_like.ir.visit import (
    expressions,
    loaded_by,
    loops_in,
    reachable,
    replaced,
    walk,
)
from allo_like.lowering.layouts import bindings, connected, with_exchanged
from hls_backends.vitis.bursts import is_sweep
from hls_backends.vitis.in_order import as_fifo
from hls_backends.vitis.patterns import mapped_patterns, row_major
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.shell import Port, Shell, is_pointer, lengths


def bare_shell(design: Design, source: Design) -> Shell:
    """For a test bench's reference, which is called like any function."""
    params = (*design.top.signature, *lengths(design.top))
    return Shell(tuple(_ports(design, source, dict.fromkeys(params, Interface("ap_none")))))


def plan_ports(design: Design, source: Design, settings: Settings) -> tuple[Design, Shell]:
    """`design` has its processes outlined. `source` is from before that, and quicker to analyse."""
    return _Planner(design, source, settings).run()


def _registers(design: Design, source: Design) -> dict[Parameter, Stream]:
    """The source's `Live` and `Status` parameters, by the scalars that they have become."""
    pairs = zip(design.top.params, source.top.params, strict=True)
    return {param: given for param, given in pairs if isinstance(given, Stream) and given.register}


def _written(design: Design) -> set[Buffer]:
    inputs = [stream for stream, is_output in ports_of(design).items() if not is_output]
    return Effects(design).of_function(design.top_name)[1].union(design.top.results).difference(inputs)


def _ports(design: Design, source: Design, interfaces: Mapping[Parameter, Interface]) -> list[Port]:
    registers = _registers(design, source)
    written = {*_written(design), *(p for p, given in registers.items() if given.register == "status")}
    return [
        Port(param, interface, param in written, register=registers.get(param))
        for param, interface in interfaces.items()
    ]


def _interfaces(
    design: Design, source: Design, settings: Settings
) -> tuple[dict[Parameter, Interface], bool]:
    """With whether they make a Vitis kernel."""
    chosen = {**design.interfaces, **{p.name: Interface("s_axilite") for p in _registers(design, source)}}
    pointers = {param.name: Interface("m_axi") for param in design.top.signature if is_pointer(param)}

    def found_with(defaults: Mapping[str, Interface]) -> dict[Parameter, Interface]:
        return interfaces_of(replace(design, interfaces={**defaults, **pointers, **chosen}), settings.has_axi)

    found, written = found_with({}), _written(design)
    buffers = [param for param in found if type(param) is Buffer]
    # Only a start or a first item can tell a block that the host has given it an address.
    may_have_masters = settings.has_start or any(
        given.kind in ("axis", "ap_fifo") and param not in written for param, given in found.items()
    )
    if not may_have_masters:
        found = found_with({array.name: Interface("ap_memory") for array in buffers if array.shape})
    elif settings.may_be_kernel:
        # XRT gives a call's results back only through memory, so a kernel's scalar result goes there.
        as_kernel = found_with({scalar.name: Interface("m_axi") for scalar in buffers if not scalar.shape})
        found = as_kernel if _suits_xrt(as_kernel) else found
    is_kernel = settings.may_be_kernel and _suits_xrt(found)
    has_slave = any(given.kind in ("m_axi", "s_axilite") for given in found.values())
    found.update(dict.fromkeys(lengths(design.top), Interface("s_axilite" if has_slave else "ap_none")))
    return found, is_kernel


def _suits_xrt(interfaces: Mapping[Parameter, Interface]) -> bool:
    return all(
        given.kind in (("s_axilite",) if isinstance(param, Symbol) else ("m_axi", "axis"))
        for param, given in interfaces.items()
    )


def _has_layout(array: Buffer) -> bool:
    return bool(array.banking or array.packing or array.memory)


def _bytes(array: Buffer) -> int:
    return array.size * item_bytes(array.dtype)


class _Planner:
    def __init__(self, design: Design, source: Design, settings: Settings) -> None:
        self.design, self.source, self.settings = design, source, settings
        interfaces, self.is_kernel = _interfaces(design, source, settings)
        self.ports = _ports(design, source, interfaces)
        self.patterns = mapped_patterns(design, settings.configs.get("mappings"))
        self.notes: list[str] = []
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
                stored = [stmt.buffer] if isinstance(stmt, Store) else []
                if any(buffer in aliases for buffer in (*loaded_by(*expressions(stmt)), *stored)):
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
