"""The ports of the C++ top function."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from allo_like.ir.interface import Interface, Place, first_free, item_bytes, register_map
from allo_like.ir.scalars import AlloType
from allo_like.ir.stmt import Function, extent
from allo_like.ir.symbols import Buffer, Parameter, Stream, Symbol
from allo_like.ir.visit import symbols_in
from hls_backends.vitis.patterns import Pattern


def sizes_of(array: Buffer) -> list[Symbol]:
    """The scalars that an array's shape depends on."""
    return symbols_in(*(extent(array, dim) for dim in range(len(array.shape))))


def lengths(function: Function) -> dict[Symbol, Buffer]:
    """The run-time extents, which are passed after all else, and an array that has each."""
    arrays = (p for p in function.signature if isinstance(p, Buffer) and p.dynamic)
    return {symbol: array for array in arrays for symbol in sizes_of(array) if symbol not in function.params}


def is_pointer(param: Parameter) -> bool:
    return isinstance(param, Buffer) and param.is_unbounded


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
    #: The `Live` or `Status` parameter that this scalar stands for.
    register: Stream | None = None

    @property
    def kind(self) -> str:
        return self.interface.kind

    @property
    def is_stream(self) -> bool:
        return self.kind in ("axis", "ap_fifo")

    @property
    def is_in_slave(self) -> bool:
        """Whether it, or its address, is among the AXI-Lite registers."""
        return self.kind in ("m_axi", "s_axilite")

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
        return self.is_stream and not isinstance(self.param, Stream)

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
    #: The last argument of a design with `Dim`s, which tells whether it has refused them.
    status: Port | None = None
    #: With no start, a run begins at its first item, so that the host has time to write the registers.
    awaits_item: bool = False

    @property
    def copies(self) -> bool:
        return any(port.copy for port in self.ports)

    @property
    def has_gate(self) -> bool:
        """Whether the top function decides if the rest is to run."""
        return self.status is not None or self.awaits_item

    @property
    def wraps(self) -> bool:
        """Whether the top function is one of ours, around the kernel's."""
        return self.copies or self.has_gate

    @property
    def arguments(self) -> tuple[Port, ...]:
        """Of the top function."""
        return (*self.ports, self.status) if self.status else self.ports

    @property
    def has_slave(self) -> bool:
        return any(port.is_in_slave for port in self.ports)

    @property
    def places(self) -> dict[Parameter, Place]:
        places = register_map({port.param: port.interface for port in self.ports}, _stride)
        if self.status and self.status.is_in_slave:
            places[self.status.param] = Place(first_free(places.values()), 1)
        return places

    @property
    def masters(self) -> dict[str, Port]:
        """Each bundle, with one of its ports."""
        return {port.interface.bundle: port for port in self.ports if port.kind == "m_axi"}
