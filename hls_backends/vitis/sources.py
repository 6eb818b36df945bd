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
from hls_backends.vitis.expressions import symbol_type
from hls_backends.vitis.external import source_files, used_by
from hls_backends.vitis.functions import dimensions
from hls_backends.vitis.names import Scope, reserved_everywhere
from hls_backends.vitis.ports import is_pointer, lengths
from hls_backends.vitis.pragmas import POINTER_DEPTH
from hls_backends.vitis.program import Program
from hls_backends.vitis.streams import item_type, packing, unpacking
from hls_backends.vitis.wrapper import sequence_type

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
    #: The value to test with, if it is a `Dim`.
    size: int | None = None
    #: Of a top-level stream.
    pins: Pins | None = None

    @property
    def fraction(self) -> int:
        return self.dtype.fracs if isinstance(self.dtype, Float) else 0


@dataclass(frozen=True)
class TopCall:
    arguments: list[Argument]
    passed: list[str]
    has_ports: bool
    free_running: bool


def top_call(program: Program) -> TopCall:
    top, scope = program.layout.design.top, Scope(reserved_everywhere())
    ports = program.layout.shell.ports[: len(top.signature)]
    arguments, passed = [], []
    sizes: Sizes = {size: min(Var(size).hi, Var(size).lo + _TEST_LENGTH) for size in top.extents}
    shapes = Shapes(top)
    for port in ports:
        param = port.param
        name = scope.declare(param, param.name)
        if isinstance(param, Symbol):
            arguments.append(
                Argument(
                    name, symbol_type(param).text, param.dtype, 1, 1, False, False, size=sizes.get(param)
                )
            )
            passed.append(f"{name}.scalar()")
            continue
        if isinstance(param, Stream):
            arguments.append(_stream_argument(program, len(arguments), name))
            passed.append(f"{name}.stream")
            continue
        ctype = ctype_of(param.dtype).text
        count = math.prod(shapes.of(param, sizes)) if port.is_dense else param.size
        count = _TEST_LENGTH * _row(param) if is_pointer(param) else count
        room = POINTER_DEPTH if is_pointer(param) else param.size
        argument = Argument(name, ctype, param.dtype, count, room, bool(param.dynamic), port.written)
        if port.is_sequence:
            lanes = port.lanes * (port.kind == "axis")
            argument = replace(argument, stream=sequence_type(port, program.unit), lanes=lanes)
            passed.append(f"{name}.stream")
        elif param.shape or port.copy:
            row = () if port.copy or param in program.unit.flat else param.shape[1:]
            passed.append(f"{name}.rows<{ctype}{dimensions(row)}>()")
        else:
            passed.append(f"{name}.scalar()")
        arguments.append(argument)
    sized = lengths(replace(top, params=tuple(port.param for port in ports), results=()))
    passed += [f"{scope[array]}.count() / {_row(array)}" for array in sized.values()]
    return TopCall(arguments, passed, any(a.pins for a in arguments), program.layout.free_running)


def _stream_argument(program: Program, position: int, name: str) -> Argument:
    layout = program.layout
    stream, given = layout.design.top.signature[position], layout.shell.ports[position].param
    assert isinstance(stream, Stream)
    is_output, pins = layout.ports[stream], Pins()
    if axis := program.unit.beats.get(stream):
        pins = Pins(
            item_type(stream, program.unit), unpacking(axis, "word", "beat"), packing(axis, "beat", "word")
        )
    if stream.register:
        count = int(not is_output)
    elif layout.free_running:
        # An output is given a limit only where no input ends the call.
        is_paced = any(not s.register and not output for s, output in layout.ports.items())
        count = 0 if is_output and is_paced else _TEST_ITEMS
    else:
        count = 0 if is_output else min(max(most_steps(layout.design), _TEST_ITEMS), _MOST_TEST_ITEMS)
    room = room_for(np.empty(0, storage_dtype(given.dtype)))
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
