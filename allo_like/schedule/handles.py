"""Names of loops and buffers, and how they are found in a design. Handles outlive rewrites."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from allo_like.analysis.kernels import grid_from, groups_in, groups_named
from allo_like.errors import ScheduleError
from allo_like.ir.names import unused_name
from allo_like.ir.notes import remembered
from allo_like.ir.stmt import Block, Declare, Design, For, Function, Stmt, View
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.utils import MockBuffer
from allo_like.ir.visit import (
    blocks,
    buffers_in,
    calls_of,
    declared_in,
    loops_in,
    pruned,
    replaced,
    statements_of,
)

Item = TypeVar("Item")


@dataclass(frozen=True)
class LoopHandle:
    func: str
    band: str
    name: str


Axis = LoopHandle | str
Target = MockBuffer | str


class UnknownNameError(ScheduleError, AttributeError):
    """So that `hasattr` works on schedules and on the tables of `get_loops`."""


def unknown(kind: str, name: object, where: str, known: Iterable[str]) -> UnknownNameError:
    names = list(dict.fromkeys(known))
    close = difflib.get_close_matches(str(name), names, n=1)
    listing = f"it has: {', '.join(names)}" if names else f"it has no {kind}"
    return UnknownNameError(
        f"{where} has no {kind} {name!r}",
        remedy=f"did you mean {close[0]!r}? {listing}" if close else listing,
    )


class Table(Generic[Item]):
    """Items by name, as `table[name]` or `table.name`. Iterating gives `(name, item)`."""

    def __init__(self, kind: str, where: str, items: dict[str, Item]) -> None:
        self._kind, self._where, self.loops = kind, where, items

    def __getitem__(self, name: str) -> Item:
        if name not in self.loops:
            raise unknown(self._kind, name, self._where, self.loops)
        return self.loops[name]

    def __getattr__(self, name: str) -> Item:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[tuple[str, Item]]:
        return iter(self.loops.items())

    def __repr__(self) -> str:
        return repr(self.loops)


@dataclass(frozen=True)
class Cursor:
    """A loop of one design."""

    design: Design
    function: Function
    loop: For

    def replaced_by(self, *block: Stmt) -> Design:
        return with_body(self.design, self.function, replaced(self.function.body, {self.loop: block}))


def with_body(design: Design, function: Function, body: Block) -> Design:
    return pruned(design.with_functions(replace(function, body=body)))


def _outermost(block: Block, origin: str) -> Iterator[For]:
    """With an `origin`, only among the loops that were inlined from that function."""
    for stmt in block:
        if isinstance(stmt, For) and stmt.concurrent:
            # The loops of a region and of its grids are not the user's to schedule.
            for stage in stmt.body:
                assert isinstance(stage, For)
                yield from _outermost(grid_from(stage)[-1].body, origin)
        elif isinstance(stmt, For) and origin in ("", stmt.origin):
            yield stmt
        else:
            for inner in blocks(stmt):
                yield from _outermost(inner, origin)


@remembered
def _origins(function: Function) -> dict[str, None]:
    """The functions whose loops a primitive has inlined in this one."""
    return {stmt.origin: None for stmt in statements_of(function) if isinstance(stmt, For) and stmt.origin}


def _named_loops(root: For, origin: str) -> dict[str, For]:
    loops: dict[str, For] = {}
    # The function's own loops come first, so that they keep their plain names.
    for loop in sorted(loops_in([root]), key=lambda loop: loop.origin != origin):
        loops[unused_name(loop.var.name, loops)] = loop
    return loops


@remembered
def _loop_names(root: For) -> frozenset[str]:
    return frozenset(_named_loops(root, ""))


#: The function that a band is in, its outermost loop, and the function that it was inlined from, if any.
_Band = tuple[Function, For, str]


def _bands(design: Design, name: str) -> dict[str, _Band]:
    groups = groups_named(design, name)
    places = [(group.function, group.body, "") for group in groups]
    places += [(f, f.body, "") for f in design.functions.values() if f.name == name]
    places += [(f, f.body, name) for f in design.functions.values() if name in _origins(f)]
    bands: dict[str, _Band] = {}
    for function, body, origin in places:
        for root in _outermost(body, origin):
            bands[unused_name(root.label or f"S_{root.var.name}", bands)] = function, root, origin
    if not bands and not groups:
        function_named(design, name)
    return bands


def _cursors(design: Design, function: Function, root: For, origin: str) -> dict[str, Cursor]:
    return {name: Cursor(design, function, loop) for name, loop in _named_loops(root, origin).items()}


def bands_of(design: Design, name: str) -> dict[str, dict[str, Cursor]]:
    """The loops of a function by band and name, also where a primitive has inlined the function."""
    return {key: _cursors(design, *band) for key, band in _bands(design, name).items()}


def _bands_with(design: Design, func: str, loop_name: str) -> dict[str, dict[str, Cursor]]:
    """Those of `bands_of` that may have the loop, without a look inside the others."""
    return {
        key: _cursors(design, function, root, origin)
        for key, (function, root, origin) in _bands(design, func).items()
        if origin or loop_name in _loop_names(root)
    }


def function_named(design: Design, name: str) -> Function:
    if name not in design.functions:
        kernels = [group.stage.label for f in design.functions.values() for group in groups_in(design, f)]
        if groups_named(design, name):
            raise ScheduleError(f"{name} is a kernel of a region, and this step takes a whole function")
        origins = [origin for function in design.functions.values() for origin in _origins(function)]
        if name in origins:
            raise UnknownNameError(
                f"an earlier step inlined {name}, and this step takes a whole function",
                remedy="put this step first",
            )
        raise unknown("function", name, "the design", [*design.functions, *kernels, *origins])
    return design.functions[name]


def handle_of(design: Design, func: str, var: Symbol) -> LoopHandle:
    return next(
        LoopHandle(func, band, name)
        for band, loops in _bands_with(design, func, var.name).items()
        for name, cursor in loops.items()
        if cursor.loop.var is var
    )


def find_loops(design: Design, wanted: Sequence[tuple[str, str | None, str]]) -> list[Cursor]:
    """Loops of one band, by function, band and name. With no band, only one may have all the names."""
    func, names = wanted[0][0], [name for _, _, name in wanted]
    bands = _bands_with(design, func, names[0])
    matches = [
        key
        for key, loops in bands.items()
        if all(band in (None, key) and name in loops for _, band, name in wanted)
    ]
    if not matches:
        raise _not_found(bands_of(design, func), wanted)
    if len(matches) > 1:
        own = [key for key in matches if not any(bands[key][name].loop.origin for name in names)]
        if len(own) != 1:
            raise ScheduleError(
                f"{func} has a loop {names[0]!r} in several bands: {', '.join(matches)}",
                [bands[key][names[0]].loop.span for key in matches],
                remedy=f"name one with s.get_loops({func!r})[{matches[0]!r}][{names[0]!r}]",
            )
        matches = own
    return [bands[matches[0]][name] for name in names]


def _not_found(
    bands: dict[str, dict[str, Cursor]], wanted: Sequence[tuple[str, str | None, str]]
) -> ScheduleError:
    func = wanted[0][0]
    for _, band, name in wanted:
        if band is not None and band not in bands:
            return unknown("band", band, func, bands)
        known = [loop for key, loops in bands.items() if band in (None, key) for loop in loops]
        if name not in known:
            return unknown("loop", name, func if band is None else f"band {band}", known)
    return ScheduleError(
        f"the loops {', '.join(name for _, _, name in wanted)} are not in one band of {func}"
    )


def find_band(design: Design, func: str, label: str) -> Cursor:
    """The outermost loop of a band, or of a named nest inside one."""
    bands = bands_of(design, func)
    cursors = {c.loop.label: c for loops in bands.values() for c in loops.values() if c.loop.label}
    for key, loops in bands.items():
        cursors[key] = next(iter(loops.values()))
    if label not in cursors:
        raise unknown("band", label, func, cursors)
    return cursors[label]


@remembered
def buffers_of(function: Function) -> tuple[Buffer, ...]:
    declared = (stmt.buffer for stmt in statements_of(function) if isinstance(stmt, Declare))
    return (*(param for param in function.signature if isinstance(param, Buffer)), *declared)


def find_buffer(design: Design, func: str, name: str) -> tuple[Function, Buffer]:
    groups = groups_named(design, func)
    function = groups[0].function if groups else function_named(design, func)
    visible = buffers_in(groups[0].body) if groups else buffers_of(function)
    found = [buffer for buffer in visible if name == buffer.name or name in buffer.sharers]
    if not found:
        raise unknown("buffer", name, func, (b.name for b in sorted(visible, key=_is_scalar)))
    # An array wins over a scalar of the same name in another scope.
    return function, min(found, key=_is_scalar)


def _is_scalar(buffer: Buffer) -> bool:
    return not buffer.shape


def follow_buffer(design: Design, original: Design, func: str, name: str) -> tuple[Function, Buffer]:
    """As `find_buffer`, also where a primitive has inlined the function at its only call."""
    if func in design.functions or func not in original.functions:
        return find_buffer(design, func, name)
    callee = original.functions[func]
    calls = [(f, call) for f in original.functions.values() for call in calls_of(f) if call.callee == func]
    hosts = [function for function in design.functions.values() if func in _origins(function)]
    if len(calls) == 1:
        ((caller, call),) = calls
        for param, arg in zip(callee.signature, call.args, strict=True):
            if param.name == name and isinstance(arg, View) and arg == View.of(arg.buffer):
                return follow_buffer(design, original, caller.name, arg.buffer.name)
        others = [f for f in original.functions.values() if f is not callee]
        namesakes = [b.span for f in others for b in buffers_of(f) if b.name == name]
        for host in hosts:
            for buffer in declared_in(host.body):
                if buffer.name == name and buffer.span not in namesakes:
                    return host, buffer
    raise UnknownNameError(
        f"an earlier step inlined {func}, and no one array stands for its {name!r}",
        remedy=f"schedule {func} before that step, or name the array as its caller does",
    )


def whole_number(value: object, what: str, least: int) -> int:
    index = getattr(value, "__index__", None)
    if index is None or index() < least:
        raise ScheduleError(f"{what} must be an integer of at least {least}, not {value!r}")
    return int(index())
