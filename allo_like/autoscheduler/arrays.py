"""The arrays of a design, and which of their dimensions the search may spread over banks."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from allo_like.errors import ScheduleError
from allo_like.ir.interface import interfaces_of
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Extent, Lifetime, Stream
from allo_like.ir.utils import MockBuffer
from allo_like.ir.visit import symbols_in
from allo_like.lowering.layouts import bank_ranges, bindings, connected, linked_dims, owners
from allo_like.schedule.handles import buffers_of, find_buffer


@dataclass(eq=False)
class Dimension:
    """One dimension of an array, with those that calls bind it to. All get the same banks."""

    extent: int
    #: Its banks, if they are not the search's to choose.
    fixed: int | None
    #: An array and a dimension of it, as `partition` takes them.
    target: tuple[MockBuffer, int] | None

    @property
    def is_banked(self) -> bool:
        return (self.fixed or 1) > 1 or self.extent == 1


@dataclass(eq=False)
class Array:
    """Storage, or the ports to an argument's."""

    buffer: Buffer
    dimensions: tuple[Dimension, ...]
    is_local: bool
    #: None if no name finds it.
    handle: MockBuffer | None
    #: In hardware, and how many of those are the halves of a double buffer.
    copies: int = 0
    turns: int = 1
    #: How many pipelines use it, and write it.
    users: int = 0
    writers: int = 0
    #: The dimensions, counted from the last, whose subscripts are not all constants.
    moving: set[int] = field(default_factory=set)
    #: Of each bank, for one process.
    ports: int = 2


class Arrays:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._links = [(one, other) for one, others in linked_dims(design).items() for other in others]
        self._dimensions: dict[tuple[Buffer, int], Dimension] = {}
        self._homes = {b: function for function in design.functions.values() for b in buffers_of(function)}
        self._sliced = {
            (view.buffer, dim)
            for _, view in bindings(design)
            for dim in range(len(view.index))
            if dim not in view.kept
        }
        interfaces = interfaces_of(design, axi=False)
        self._on_buses = {param for param, interface in interfaces.items() if interface.kind != "ap_memory"}
        self._owners: dict[Buffer, list[Buffer]] = {}
        self.all: dict[Buffer, Array] = {}

    def behind(self, buffer: Buffer) -> list[Array]:
        """Where the buffer's elements are: for a callee's parameter, in its callers' arrays."""
        if buffer not in self._owners:
            self._owners[buffer] = owners(self._design, buffer)
        found = self._owners[buffer]
        for owner in (owner for owner in found if owner not in self.all):
            is_local = owner not in self._design.top.signature
            self.all[owner] = Array(
                owner, self.dimensions(owner), is_local, self._handle(owner), copies=int(not is_local)
            )
        return [self.all[owner] for owner in found]

    def dimensions(self, buffer: Buffer) -> tuple[Dimension, ...]:
        for dim in range(len(buffer.shape)):
            if (buffer, dim) not in self._dimensions:
                members = connected((buffer, dim), self._links)
                named = ((self._handle(alias), n + 1) for alias, n in members)
                target = next(((handle, n) for handle, n in named if handle), None)
                is_fixed = target is None or any(self._is_fixed(*member) for member in members)
                banks = len(bank_ranges(buffer, dim)) * buffer.lanes_of(dim) if is_fixed else None
                self._dimensions |= dict.fromkeys(members, Dimension(buffer.shape[dim], banks, target))
        return tuple(self._dimensions[buffer, dim] for dim in range(len(buffer.shape)))

    def keep(self, buffer: Buffer, dim: int) -> None:
        """Leaves a dimension as it is."""
        dimension = self.dimensions(buffer)[dim]
        dimension.fixed = dimension.fixed or 1

    def _is_fixed(self, buffer: Buffer, dim: int) -> bool:
        is_special = isinstance(buffer, Stream) or buffer.lifetime is Lifetime.CONSTANT
        is_laid_out = buffer.banking_of(dim) or buffer.packing or buffer.memory or buffer.sharers
        # A `Dim` has a greatest value to bank for. The length of a `T[...]` has none.
        sizes = symbols_in(*(size for axis, size in buffer.dynamic if axis == dim))
        is_endless = not all(isinstance(size, Extent) for size in sizes)
        is_bound = is_endless or (buffer, dim) in self._sliced or buffer in self._on_buses
        return bool(is_special or is_laid_out or is_bound)

    def _handle(self, buffer: Buffer) -> MockBuffer | None:
        function: Function | None = self._homes.get(buffer)
        with suppress(ScheduleError):
            if function and find_buffer(self._design, function.name, buffer.name)[1] is buffer:
                return MockBuffer(function.name, buffer.name)
        return None
