"""The C++ files of a program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from allo_like.analysis.trips import most_steps
from allo_like.errors import Span
from allo_like.ir.expr import Var
from allo_like.ir.scalars import AlloType, Float
from allo_like.ir.symbols import Buffer, Stream, Symbol
from allo_like.runtime.extents import Shapes, Sizes
from allo_like.runtime.ports import room_for
from allo_like.runtime.raw import storage_dtype
from hls_backends.rendering import comment, render
from hls_backends.vitis.code import ctype_of
from hls_backends.vitis.declarations import dimensions
from hls_backends.vitis.expressions import symbol_type
from hls_backends.vitis.external import source_files, used_by
from hls_backends.vitis.movers import sequence_type
from hls_backends.vitis.names import Scope, reserved_everywhere
from hls_backends.vitis.pragmas import POINTER_DEPTH
from hls_backends.vitis.program import Program
from hls_backends.vitis.shell import Port, is_pointer, lengths
from hls_backends.vitis.streams import item_type, packing, unpacking

#: In the order in which they are included.
VENDOR_HEADERS = ("ap_int.h", "ap_fixed.h", "hls_stream.h")
_HEADERS = ("algorithm", "cmath", "cstdint", "cstdlib", "type_traits", *VENDOR_HEADERS)
#: What a section of the support header needs in its turn.
_REQUIRES = {
    "ap_fixed.h": ["ap_int.h"],
    "axis": ["ap_int.h"],
    "check": ["fault"],
    "processes": ["hls_stream.h"],
    "in_bounds": ["fault"],
    "nonzero": ["fault"],
    "from_bits": ["bits"],
    "narrow_floats": ["bits"],
    "round_to_odd": ["bits", "cmath"],
    "to_double": ["cmath"],
    "to_int": ["type_traits"],
    "to_uint": ["type_traits"],
    "to_wide": ["bits"],
    "float_floor_div": ["cmath"],
    "float_floor_mod": ["cmath"],
}
#: The length that a test bench gives an array whose length is chosen at run time.
_TEST_LENGTH = 16
#: The items that it gives a stream. A kernel that ends gets as many as it may want.
_TEST_ITEMS, _MOST_TEST_ITEMS = 1 << 10, 1 << 22


@dataclass(frozen=True)
class Pins:
    """With side channels: the type of `beat`, and the statements that make it from `word` and the reverse."""

    beat: str = ""
    unpacking: Sequence[str] = ()
    packing: Sequence[str] = ()


@dataclass(frozen=True)
class Argument:
    """One entry of the top function's signature, as a test bench holds it."""

    name: str
    ctype: str
    dtype: AlloType
    #: The elements to test with, and those to allocate.
    count: int
    room: int
    dynamic: bool
    written: bool
    #: The type of the stream that carries it, if it is an array on stream pins, and its elements to an item.
    stream: str = ""
    lanes: int = 0
    #: If it is a `Dim`: the value to test with, the least and the greatest.
    size: tuple[int, int, int] | None = None
    #: Of a top-level stream.
    pins: Pins | None = None
    #: Of a `Live` or a `Status`: the bits of the scalar that the kernel has for it.
    register_bits: int = 0

    @property
    def fraction(self) -> int:
        return self.dtype.fracs if isinstance(self.dtype, Float) else 0


@dataclass(frozen=True)
class TopCall:
    arguments: list[Argument]
    passed: list[str]
    has_ports: bool
    free_running: bool
    has_status: bool


def top_call(program: Program) -> TopCall:
    layout, scope = program.layout, Scope(reserved_everywhere())
    top = layout.design.top
    ports = layout.shell.ports[: len(top.signature)]
    sizes: Sizes = {size: min(Var(size).hi, Var(size).lo + _TEST_LENGTH) for size in top.extents}
    held = [_held(program, port, scope.declare(port.param, port.param.name), sizes) for port in ports]
    passed = [f"{argument.name}.{member}" for argument, member in held]
    sized = lengths(replace(top, params=tuple(port.param for port in ports), results=()))
    passed += [f"{scope[array]}.count() / {_row(array)}" for array in sized.values()]
    has_status = layout.shell.status is not None
    arguments = [argument for argument, _ in held]
    return TopCall(
        arguments, passed + ["allo_status"] * has_status, layout.has_ports, layout.free_running, has_status
    )


def _held(program: Program, port: Port, name: str, sizes: Sizes) -> tuple[Argument, str]:
    """With the member of its holder that the top function takes."""
    param = port.param
    if isinstance(param, Symbol):
        size = (sizes[param], Var(param).lo, Var(param).hi) if param in sizes else None
        return Argument(name, symbol_type(param).text, param.dtype, 1, 1, False, False, size=size), "scalar()"
    if isinstance(param, Stream):
        return _stream_argument(program, param, port.written, name), "stream"
    ctype = ctype_of(param.dtype).text
    if port.register:
        argument = Argument(name, ctype, port.register.dtype, int(not port.written), 1, True, port.written)
        return replace(argument, register_bits=param.dtype.bits), "scalar()"
    if is_pointer(param):
        count, room = _TEST_LENGTH * _row(param), POINTER_DEPTH
    else:
        shape = Shapes(program.layout.design.top).of(param, sizes) if port.is_dense else param.shape
        count, room = math.prod(shape), param.size
    argument = Argument(name, ctype, param.dtype, count, room, bool(param.dynamic), port.written)
    if port.is_sequence:
        lanes = port.lanes * (port.kind == "axis")
        return replace(argument, stream=sequence_type(port, program.unit), lanes=lanes), "stream"
    if not (param.shape or port.copy):
        return argument, "scalar()"
    row = () if port.copy or param in program.unit.flat else param.shape[1:]
    return argument, f"rows<{ctype}{dimensions(row)}>()"


def _stream_argument(program: Program, stream: Stream, is_output: bool, name: str) -> Argument:
    layout, pins = program.layout, Pins()
    if axis := program.unit.beats.get(stream):
        pins = Pins(
            item_type(stream, program.unit), unpacking(axis, "word", "beat"), packing(axis, "beat", "word")
        )
    if layout.free_running:
        # An output is given a limit only where no input ends the call.
        is_paced = any(isinstance(port.param, Stream) and not port.written for port in layout.shell.ports)
        count = 0 if is_output and is_paced else _TEST_ITEMS
    else:
        count = 0 if is_output else min(max(most_steps(layout.design), _TEST_ITEMS), _MOST_TEST_ITEMS)
    room = room_for(np.empty(0, storage_dtype(stream.dtype)))
    return Argument(name, ctype_of(stream.dtype).text, stream.dtype, count, room, True, is_output, pins=pins)


def _row(array: Buffer) -> int:
    return array.size // array.shape[0]


def _position(span: Span) -> str:
    """With no folder, so that a project is the same wherever it was written."""
    return comment(f"{PurePath(span.file).name}:{span.line}")


class Sources:
    """`others` share the kernel's headers, which must then serve them too."""

    def __init__(self, program: Program, others: Sequence[Program] = ()) -> None:
        self.program = program
        units = [program.unit, *(other.unit for other in others)]
        needs = {"cstdint"}.union(*(unit.needs for unit in units))
        #: The user's functions. A reference is the kernel as written, and calls only those that have no body.
        self.user_functions = used_by(
            [*program.layout.functions, *(f for p in others for f in p.layout.functions if f.is_opaque)]
        )
        self.user_files = source_files(self.user_functions)
        needs.update(h for cpp in self.user_functions for h in cpp.vendor_headers if h in VENDOR_HEADERS)
        needs.update(*(_REQUIRES.get(need, ()) for need in list(needs)))
        self.headers = [header for header in _HEADERS if header in needs]
        self.vendor_headers = [header for header in VENDOR_HEADERS if header in needs]
        self.widest = max(unit.widest for unit in units)
        self._stack_bytes = max(p.layout.process_stack_bytes for p in (program, *others))
        self.helpers = needs.difference(_HEADERS)

    def render(self, template: str, **values: object) -> str:
        return render(
            f"vitis/{template}.j2",
            **{
                "program": self.program,
                "headers": self.headers,
                "helpers": self.helpers,
                "user_functions": self.user_functions,
                "user_files": list(self.user_files),
                "widest": self.widest,
                "stack_bytes": self._stack_bytes,
                "streams": "hls_stream.h" in self.headers,
                "sequences": any(port.is_sequence for port in self.program.layout.shell.ports),
                "linkage": 'extern "C" ' * (self.program.layout.settings.target == "vitis_hls"),
                "notes": [comment(note) for note in self.program.layout.shell.notes],
                **values,
            },
        )

    def _kernel(self, preamble: str) -> str:
        sites = [
            f"{_position(site.span)}: {comment(site.span.text[site.span.start : site.span.end])}"
            for site in self.program.unit.sites
        ]
        origin = _position(self.program.layout.design.top.span)
        return self.render("kernel.cpp", preamble=preamble, sites=sites, origin=origin)

    def single_file(self) -> str:
        """The kernel with all that it needs."""
        parts = [self.render("includes"), *([self.render("helpers")] if self.helpers else [])]
        return self._kernel("\n".join(parts).rstrip())

    def files(self) -> dict[str, str]:
        """The kernel, and the headers that it and its callers include."""
        headers = ["kernel.h", "allo_bench.h", *["allo_support.h"] * bool(self.helpers)]
        return {
            "kernel.cpp": self._kernel('#include "kernel.h"'),
            **{name: self.render(name) for name in headers},
            **self.user_files,
        }
