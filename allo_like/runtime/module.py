"""The calling convention, which every built module shares."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from allo_like.errors import SimulationError
from allo_like.ir.ports import is_free_running, ports_of
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Extent, Parameter, Stream, Symbol
from allo_like.runtime import raw
from allo_like.runtime.extents import Shapes, Sizes, stated, too_large
from allo_like.runtime.ports import Port, Queues
from allo_like.runtime.raw import Array, UnfitError


@dataclass(slots=True)
class Binding:
    """The arguments of one call. Both lists follow the function's signature."""

    #: What `Module.run` takes. One that needed no conversion is the caller's own memory.
    values: list[Array]
    #: The caller's arrays; None for a scalar, and for a result that the caller gave no array for.
    arrays: list[Array | None]
    #: By position, the list or the array that takes each output stream's items.
    sinks: dict[int, Any] = field(default_factory=dict)


class _Slot:
    """One entry of a signature, with all that a call needs worked out beforehand."""

    def __init__(self, param: Parameter, is_result: bool, written: bool) -> None:
        self.param, self.dtype, self.is_result, self.written = param, param.dtype, is_result, written
        self.storage = raw.storage_dtype(param.dtype)
        self.native = raw.user_dtype(param.dtype) if raw.is_native(param.dtype) else None
        self.shape = param.shape if isinstance(param, Buffer) else ()
        self.is_flat = isinstance(param, Buffer) and param.passed_flat
        self.title = f"{'result' if is_result else 'argument'} {param.name}"

    def error(self, problem: str, remedy: str = "") -> SimulationError:
        return SimulationError(f"{self.title} {problem}", self.param.span, remedy=remedy)

    def element(self, error: UnfitError, shape: tuple[int, ...]) -> str:
        index = ", ".join(map(str, np.unravel_index(error.position, shape)))
        return f"{self.param.name}[{index}]" if shape else self.param.name

    def scalar(self, value: object) -> Array:
        assert isinstance(self.param, Symbol)
        try:
            number = raw.pack_scalar(value, self.dtype)
        except UnfitError as error:
            raise self.error(f"is {error}", f"pass one {self.dtype}") from None
        if self.param.bounds and not self.param.bounds[0] <= number <= self.param.bounds[1]:
            raise self.error(f"is {number}", "pass a value from {} to {}".format(*self.param.bounds))
        return (
            np.array(number, self.storage)
            if self.dtype.bits <= 64
            else raw.from_ints([number], self.dtype, ())
        )

    def array(self, value: object) -> Array:
        """The caller's value as an array, with its own dtype and memory."""
        array = value if type(value) is np.ndarray else self._viewed(value)
        if self.is_result and not self.shape and array.size == 1:
            array = array.reshape(())
        if self.is_flat and array.shape == (math.prod(self.shape),):
            # One dimension folds without a copy, whatever its stride.
            array = array.reshape(self.shape)
        if self.written and not array.flags.writeable:
            raise self.error("is read-only, but the kernel writes it", "pass a copy")
        return array

    def _viewed(self, value: object) -> Array:
        try:
            array = raw.as_array(value)
        except (ValueError, TypeError) as error:
            raise self.error(f"is not an array: {error}", "pass a NumPy array") from None
        if self.written and array.base is None:
            raise self.error(
                f"is of the type {type(value).__name__}, so what the kernel writes to it would be lost",
                "pass a NumPy array",
            )
        return array

    def takes_in_place(self, array: Array) -> bool:
        flags = array.flags
        return self.native is not None and array.dtype == self.native and flags.c_contiguous and flags.aligned

    def packed(self, array: Array) -> Array:
        if self.takes_in_place(array):
            return array.view(self.storage)
        try:
            # A result's array may hold anything, so zeros show whether its dtype will do.
            packed = raw.pack(np.zeros(array.shape, array.dtype) if self.is_result else array, self.dtype)
        except UnfitError as error:
            raise self.error(
                f"has a bad element: {self.element(error, array.shape)} is {error}",
                f"pass values of {self.dtype}",
            ) from None
        return packed

    def unpacked(self, value: Array, array: Array) -> Array:
        try:
            return raw.unpack_as(value, self.dtype, array.dtype)
        except UnfitError as error:
            raise self.error(
                f"cannot take what the kernel wrote: {self.element(error, array.shape)} is {error}",
                f"pass an array of {raw.user_dtype(self.dtype)}",
            ) from None

    def result(self, value: Array, array: Array | None) -> Any:
        if not self.shape:
            return raw.unpack_scalar(raw.to_ints(value, self.dtype)[0], self.dtype)
        array = raw.unpack(value, self.dtype) if array is None else array
        return array.reshape(-1) if self.is_flat else array


class Module(ABC):
    """A built kernel. Calling it changes arrays in place and returns the kernel's results."""

    #: Of an imported network: the arrays for the last parameters that a call omits, and each layer's share.
    defaults: Mapping[str, Array] = MappingProxyType({})
    layers: tuple[Any, ...] = ()

    def __init__(self, function: Function, written: set[Buffer], design: Design | None = None) -> None:
        """A target that can take top-level streams gives the `design`."""
        self.function = function
        #: Further tables for a report, by title. A row is a dataclass, a named tuple or a dict.
        self.tables: dict[str, Sequence[Any]] = {}
        #: The top-level streams, and whether each is an output.
        self.ports = ports_of(design) if design else {}
        #: Whether a call ends when the design is idle, and the next goes on from there.
        self.free_running = bool(design and self.ports and is_free_running(design))
        self._ports = {function.signature.index(s): Port(s, is_output) for s, is_output in self.ports.items()}
        self._queues = Queues(function.signature, self._ports, self.free_running)
        #: The arrays of the signature that a call may change, results included.
        self.written = {p for p in function.params if isinstance(p, Buffer) and p in written}
        self.written -= self.ports.keys()
        self.written.update(function.results)
        self._slots = [_Slot(p, p in function.results, p in self.written) for p in function.signature]
        unserved = (s for s in self._slots if isinstance(s.param, Stream) and s.param not in self.ports)
        self._stream = next(unserved, None)
        #: The slots that a caller fills in order.
        self._passed = [slot for slot in self._slots if not isinstance(slot.param, Extent)]
        self._shapes, self._extents = Shapes(function), function.extents
        arrays = [(at, slot) for at, slot in enumerate(self._slots) if isinstance(slot.param, Buffer)]
        self._must_be_apart = [
            (i, j) for i, a in arrays for j, b in arrays if i < j and (a.written or b.written)
        ]

    @abstractmethod
    def run(self, values: list[Array]) -> None:
        """Runs on one C-contiguous raw array for each entry of the signature. Changes only the written.

        A stream's entry has one dimension, and is replaced: an input's by the items that were not taken, and
        an output's by those that were put, which are at most `ports.room_for` its old entry.
        """

    def exchange(self, values: list[Array]) -> None:
        """`run`, but the items that earlier calls left unread come first, and registers keep their values."""
        try:
            if self._ports:
                self._queues.exchange(values, self.run)
            else:
                self.run(values)
        except MemoryError as error:
            raise too_large(self.function.signature) or error from None

    @property
    def unread(self) -> dict[str, int]:
        """For each input stream, how many items wait for the next call."""
        return self._queues.unread()

    def forget_inputs(self) -> None:
        """Drops the items that wait for the next call, and the values of registers, as a reset does."""
        self._queues.clear()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        binding = self.bind(*args, **kwargs)
        self.exchange(binding.values)
        return self.finish(binding)

    def bind(self, /, *args: Any, **kwargs: Any) -> Binding:
        """The first half of a call: checks and converts the arguments, and changes none."""
        if self._stream:
            raise self._stream.error("is a stream", "this target takes none: build for another")
        sizes: Sizes = {}
        own = len(self.function.params) - len(self._extents)
        if self._extents:
            args, kwargs, sizes = stated(self.function, args, kwargs)
        if self.defaults:
            args, kwargs = self._with_defaults(args, kwargs)
        if kwargs or len(args) not in (own, own + len(self.function.results)):
            args = self._in_order(args, kwargs)
        given = dict(zip(self._passed, args, strict=False))
        found = {slot: slot.array(value) for slot, value in given.items() if type(slot.param) is Buffer}
        sizes = self._shapes.settled({slot.param: array.shape for slot, array in found.items()}, sizes)
        values: list[Array] = []
        arrays: list[Array | None] = []
        for slot in self._slots:
            arrays.append(array := found.get(slot))
            if port := self._ports.get(len(values)):
                values.append(port.entry(given[slot]))
            elif isinstance(slot.param, Symbol):
                values.append(slot.scalar(given[slot] if slot in given else sizes[slot.param]))
            elif array is None:
                values.append(np.zeros(self._shapes.of(slot.param, sizes), slot.storage))
            else:
                values.append(slot.packed(array))
        self._check_apart(arrays)
        return Binding(values, arrays, {at: args[at] for at, port in self._ports.items() if port.is_output})

    def finish(self, binding: Binding) -> Any:
        """The second half: copies back what was converted, and returns None, the result, or a list."""
        entries = list(zip(self._slots, binding.values, binding.arrays, strict=True))
        copies = [
            (array, slot.unpacked(value, array))
            for slot, value, array in entries
            if slot.written and array is not None and not np.may_share_memory(value, array)
        ]
        for deliver in [self._ports[at].delivery(binding.values[at], to) for at, to in binding.sinks.items()]:
            deliver()
        for array, contents in copies:
            array[...] = contents
        results = [slot.result(value, array) for slot, value, array in entries if slot.is_result]
        return results if len(results) > 1 else results[0] if results else None

    def _with_defaults(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """By position, a call gives all of those parameters or none."""
        required = len(self.function.params) - len(self.defaults)
        trailing = len(args) == required + len(self.function.results) and len(args) != len(
            self.function.params
        )
        if trailing and not kwargs:
            return (*args[:required], *self.defaults.values(), *args[required:]), kwargs
        return args, {**self.defaults, **kwargs} if len(args) <= required else kwargs

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        names = [param.name for param in self.function.params if not isinstance(param, Extent)]
        missing = [name for name in names[len(args) :] if name not in kwargs]
        if unknown := [name for name in kwargs if name not in names]:
            problem = f"has no parameter {unknown[0]}"
        elif repeated := [name for name in names[: len(args)] if name in kwargs]:
            problem = f"got {repeated[0]} twice"
        elif missing:
            problem = f"is missing {', '.join(missing)}"
        elif len(args) > len(names):
            problem = f"takes {len(names)} argument{'s' * (len(names) != 1)}, not {len(args)}"
        else:
            return (*args, *(kwargs[name] for name in names[len(args) :]))
        sizes = [f"{extent.name}=..." for extent in self._extents]
        remedy = f"call it as {self.function.name}({', '.join([*names, *sizes])})"
        remedy += ", with or without one more array for each result" * bool(self.function.results)
        raise SimulationError(f"{self.function.name} {problem}", self.function.span, remedy=remedy)

    def _check_apart(self, arrays: list[Array | None]) -> None:
        for i, j in self._must_be_apart:
            a, b = arrays[i], arrays[j]
            if a is not None and b is not None and np.shares_memory(a, b):
                first, second = self._slots[i], self._slots[j]
                written = first if first.written else second
                raise SimulationError(
                    f"{first.title} and {second.title} overlap, and the kernel writes {written.param.name}",
                    (first.param.span, second.param.span),
                    remedy="pass a copy for one of them",
                )
