"""Primitives that give an array another shape: `reshape`, `allocate_at`, `buffer_tile` and `buffer_align`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import islpy as isl

from allo_like.analysis.accesses import Access, facts_at
from allo_like.analysis.dependences import Dependence, dependences
from allo_like.analysis.model import Model, agree, dims, element_text
from allo_like.errors import ScheduleError
from allo_like.ir.linear import Linear, linear
from allo_like.ir.stmt import Block, Call, Declare, Design, Fill, For, Function, Stmt, View
from allo_like.ir.substitute import Mapped, redirected
from allo_like.ir.symbols import UNBOUNDED, Banking, Buffer, Lifetime, Partition, Stream
from allo_like.ir.visit import (
    block_around,
    declaration_of,
    loaded_by,
    mentioned_by,
    path_to,
    pruned,
    replaced,
    transform,
)
from allo_like.lowering.layouts import aliases, bank_count, bindings, owners
from allo_like.schedule.handles import Cursor, buffers_of, whole_number, with_body
from allo_like.schedule.memory.buffering import (
    Index,
    Region,
    Window,
    inline_users,
    shifted,
    window_of,
)

#: The subscripts of an element in the new shape, from those in the old.
Placement = Callable[[Index], Index]


def require_local(function: Function, buffer: Buffer, verb: str) -> Declare:
    declaration = declaration_of(function, buffer)
    if not declaration or isinstance(buffer, Stream) or buffer.lifetime is not Lifetime.LOCAL:
        kind = "a FIFO" if isinstance(buffer, Stream) else buffer.lifetime.value
        raise ScheduleError(
            f"cannot {verb} {buffer.name}: it is {kind if declaration else 'a parameter or a result'}",
            buffer.span,
            remedy="name a local array, or make one with cache_read or cache_write",
        )
    return declaration


def resized(buffer: Buffer, shape: tuple[int, ...]) -> Buffer:
    """With other extents in the same dimensions, each of which stays partitioned as it was."""
    if math.prod(shape) > UNBOUNDED:
        raise ScheduleError(f"{buffer.name} would have more than {UNBOUNDED} elements", buffer.span)
    banking = (
        replace(b, banks=shape[b.dim] if b.kind is Partition.Complete else min(b.banks, shape[b.dim]))
        for b in buffer.banking
    )
    dynamic = tuple((dim, size) for dim, size in buffer.dynamic if shape[dim] == buffer.shape[dim])
    return replace(buffer, shape=shape, dynamic=dynamic, banking=tuple(banking))


def moved(block: Block, old: Buffer, new: Buffer, place: Placement) -> Block:
    """The block with `new` for `old`. A call in it may take only the whole array."""

    def whole(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Declare) and stmt.buffer is old:
            return replace(stmt, buffer=new)
        if isinstance(stmt, Fill) and stmt.target == View.of(old):
            return replace(stmt, target=View.of(new))
        if isinstance(stmt, Call):
            return replace(stmt, args=tuple(View.of(new) if a == View.of(old) else a for a in stmt.args))
        return stmt

    return redirected(transform(block, whole), {old: Mapped(new, place)})


def relaid(
    design: Design, buffer: Buffer, change: Callable[[Buffer], Buffer], place: Placement
) -> tuple[Design, Buffer]:
    """Changes the buffer and the parameters that it is passed to. Also returns what it became.

    A callee that takes only a part of it, or takes other arrays too, is inlined instead.
    """
    group = aliases(design, buffer)
    is_owner = owners(design, buffer) == [buffer]
    whole = all(arg.shape == param.shape == buffer.shape for param, arg in bindings(design) if param in group)
    whole &= all(alias.shape == buffer.shape and not alias.dynamic for alias in group)
    inlines = not whole or (is_owner and any(owners(design, alias) != [buffer] for alias in group))
    if inlines and not is_owner:
        raise ScheduleError(
            f"cannot change the shape of {buffer.name}: a call passes it a part of an array",
            buffer.span,
            remedy="name the caller's array instead",
        )
    changed = {alias: change(alias) for alias in ([buffer] if inlines else group)}
    for old, new in changed.items():
        for function in [f for f in design.functions.values() if old in buffers_of(f)]:
            body = inline_users(design, function.body, old) if inlines else function.body
            params = tuple(new if param is old else param for param in function.params)
            results = tuple(new if result is old else result for result in function.results)
            design = design.with_functions(
                replace(function, params=params, results=results, body=moved(body, old, new, place))
            )
    return pruned(design), changed[buffer]


def row_major(old: Sequence[int], new: Sequence[int]) -> Placement:
    """Keeps each element's position in row-major order."""

    def place(index: Index) -> Index:
        flat = Linear({})
        for subscript, extent in zip(index, old, strict=True):
            flat = flat * extent + linear(subscript)
        forms = [flat // math.prod(new[dim + 1 :]) for dim in range(len(new))]
        return tuple((form % new[dim] if dim else form).expr(index[0].span) for dim, form in enumerate(forms))

    return place


def reshape(design: Design, buffer: Buffer, shape: Sequence[int] | int, passed_flat: bool) -> Design:
    new = tuple(whole_number(n, "an extent", 1) for n in (shape if isinstance(shape, Sequence) else [shape]))
    if isinstance(buffer, Stream) or buffer.dynamic or not buffer.shape or not new:
        raise ScheduleError(
            f"cannot reshape {buffer.name}: reshape goes from one array of constant extents to another",
            buffer.span,
        )
    if math.prod(new) != buffer.size:
        raise ScheduleError(
            f"cannot reshape {buffer.name} to {list(new)}: that is {math.prod(new)} elements, "
            f"and it has {buffer.size}",
            buffer.span,
            remedy="keep the product of the extents; buffer_align adds room",
        )
    if passed_flat and len(buffer.shape) > 1:
        raise ScheduleError(
            f"{buffer.name} is not passed flat: it has the shape {list(buffer.shape)}",
            buffer.span,
            remedy="leave `passed_flat` out, and pass the array in its new shape",
        )

    def change(old: Buffer) -> Buffer:
        return replace(reshaped(old, new), passed_flat=passed_flat)

    return relaid(design, buffer, change, row_major(buffer.shape, new))[0]


def reshaped(buffer: Buffer, shape: tuple[int, ...]) -> Buffer:
    """In row-major order. A partitioned or packed dimension has to survive."""

    def survivor(dim: int) -> int:
        stride = math.prod(buffer.shape[dim + 1 :])
        for new, extent in enumerate(shape):
            if (extent, math.prod(shape[new + 1 :])) == (buffer.shape[dim], stride):
                return new
        raise ScheduleError(
            f"cannot give {buffer.name} the shape {list(shape)}: its dimension {dim + 1} is partitioned "
            "or packed, and would be gone",
            buffer.span,
            remedy="change the shape first, and then lay out the new dimensions",
        )

    if bank_count(buffer) == buffer.size > 1:
        banking = tuple(Banking(dim, Partition.Complete, extent) for dim, extent in enumerate(shape))
    else:
        banking = tuple(replace(b, dim=survivor(b.dim)) for b in buffer.banking if b.banks > 1)
    packing = buffer.packing
    if packing:
        packing = replace(packing, dim=survivor(packing.dim + len(buffer.shape)) - len(shape))
    return replace(buffer, shape=shape, dynamic=(), banking=banking, packing=packing)


def _require_one_each(buffer: Buffer, given: Sequence[object], what: str) -> None:
    if len(given) != len(buffer.shape):
        raise ScheduleError(
            f"{buffer.name} has the shape {list(buffer.shape)}, so it takes {len(buffer.shape)} "
            f"{what}{'s' * (len(buffer.shape) != 1)}, not {len(given)}",
            buffer.span,
            remedy="give None for a dimension that stays as it is",
        )


def _pair(entry: object, what: str) -> tuple[object, object]:
    if not isinstance(entry, Sequence):
        return None, entry
    if len(entry) != 2:
        raise ScheduleError(f"{what} is None, an integer or a pair, not {entry!r}")
    return entry[0], entry[1]


def buffer_align(design: Design, function: Function, buffer: Buffer, alignments: Sequence[object]) -> Design:
    require_local(function, buffer, "align")
    _require_one_each(buffer, alignments, "alignment")
    shape = []
    for extent, entry in zip(buffer.shape, alignments, strict=True):
        # A pair's first entry aligns the start, and a buffer's subscripts start at 0.
        _, multiple = (
            whole_number(1 if n is None else n, "an alignment", 1) for n in _pair(entry, "an alignment")
        )
        shape.append(-(-extent // multiple) * multiple)
    return relaid(design, buffer, lambda old: resized(old, tuple(shape)), lambda index: index)[0]


def buffer_tile(design: Design, function: Function, buffer: Buffer, ranges: Sequence[object]) -> Design:
    require_local(function, buffer, "tile")
    _require_one_each(buffer, ranges, "range")
    windows = []
    for extent, entry in zip(buffer.shape, ranges, strict=True):
        start, size = _pair(entry, "a range")
        first = whole_number(0 if start is None else start, "the start of a range", 0)
        windows.append(
            Window(
                Linear({}, first), whole_number(extent - first if size is None else size, "an extent", 1), ""
            )
        )
    spans = [(window.origin.constant, window.origin.constant + window.size) for window in windows]
    bounds = " and ".join(["0 = 0", *(f"{lo} <= e{dim} < {hi}" for dim, (lo, hi) in enumerate(spans))])
    box = isl.Set(f"{{ [{dims('e', len(spans))}] : {bounds} }}")
    model = Model(design, function.body)
    for access in model.of_buffer(buffer):
        if isinstance(access.stmt, Fill) and access.stmt.target == View.of(buffer) and not access.site.call:
            continue
        touched, exact = model.relation(access.site, View(buffer, access.index))
        outside = touched.intersect_range(model.elements(View.of(buffer))).subtract_range(box)
        if not outside.is_empty():
            values, given = model.sample(outside.wrap().flatten())
            element = element_text(replace(access, private=0), values[model.width :])
            verb = "touches" if exact else "may touch"
            raise ScheduleError(
                f"cannot tile {buffer.name} to [{', '.join(f'{lo}:{hi}' for lo, hi in spans)}]: "
                "an access would fall outside",
                access.span,
                witness=f"{model.describe(access, values)} {verb} {element}{given}",
                remedy="widen the range, or shrink the array to one iteration's part with allocate_at",
            )
    shape = tuple(window.size for window in windows)
    place = shifted(windows, range(len(shape)))
    return relaid(design, buffer, lambda old: resized(replace(old, dynamic=()), shape), place)[0]


def first_fill(block: Block, buffer: Buffer) -> Fill | None:
    """The fill that gives the array its first value, if that is the same wherever it stands."""
    first = next((s for s in block if not isinstance(s, Declare) and buffer in mentioned_by(s)), None)
    if isinstance(first, Fill) and first.target == View.of(buffer) and not loaded_by(first.value):
        return first
    return None


def allocate_at(at: Cursor, buffer: Buffer) -> Design:
    loop, function = at.loop, at.function
    declaration = require_local(function, buffer, "move")
    home = block_around(function.body, declaration)
    refusal = f"cannot allocate {buffer.name} at {loop.var.name}"
    if home is not loop.body and not path_to(home, loop):
        raise ScheduleError(
            f"{refusal}: the loop is outside the array's scope",
            (loop.span, buffer.span),
            remedy="choose a loop that holds its uses, and is inside the block that declares it",
        )
    fill = first_fill(home, buffer)
    gone: dict[Stmt, Block] = dict.fromkeys([declaration, fill] if fill else [declaration], ())
    if home is not loop.body:
        around = Model(at.design, replaced(home, gone), facts_at(function.body, declaration))
        _require_private(around, loop, buffer, refusal)
    region, body = Region.body_of(at), replaced(loop.body, gone)
    model = region.model(inline_users(at.design, body, buffer))
    accesses = model.of_buffer(buffer)
    if not accesses:
        raise ScheduleError(f"{refusal}: the loop does not use it", loop.span)
    windows = [window_of(model, accesses, dim) for dim in range(len(buffer.shape))]
    small = resized(buffer, tuple(window.size for window in windows))
    if small.shape == buffer.shape:
        body = redirected(body, {buffer: View.of(small)})
    else:
        place = shifted(windows, range(len(windows)))
        body = moved(inline_users(at.design, body, buffer), buffer, small, place)
    start: list[Stmt] = [replace(declaration, buffer=small)]
    if fill and any(not model.exposed(read).is_empty() for read in accesses if not read.writes):
        start.append(replace(fill, target=View.of(small)))
    changes = {**gone, loop: (replace(loop, body=(*start, *body)),)}
    return with_body(at.design, function, replaced(function.body, changes))


def _require_private(model: Model, loop: For, buffer: Buffer, refusal: str) -> None:
    """Refuses unless each iteration of `loop` reads only what it wrote itself, or the first value."""
    accesses = model.of_buffer(buffer)

    def is_inside(access: Access) -> bool:
        return loop in access.site.loops

    def crosses(write: Access, read: Access) -> bool:
        return write.buffer is buffer and write.writes > read.writes and is_inside(write) != is_inside(read)

    remedy = "bring its other uses into the loop with compute_at, or cache a part of it instead"
    for flow in dependences(model, model.earlier, crosses):
        raise flow.refusal(
            f"{refusal}: a value flows {'out of' if is_inside(flow.first) else 'into'} the loop", remedy
        )
    for access in (access for access in accesses if not is_inside(access)):
        raise ScheduleError(f"{refusal}: it is also used outside the loop", access.span, remedy=remedy)
    together = model.pairs(agree(range(2 * len(model.bodies[loop].loops))))
    writes = [access for access in accesses if access.writes]
    sure = model.union(filter(model.is_exact, writes), buffer)
    own = model.earlier.intersect(together).reverse().apply_range(sure)
    for read in (access for access in accesses if not access.writes):
        unwritten = model.touched(read).subtract(own)
        for write in writes:
            pairs = model.touched(write).apply_range(unwritten.reverse())
            pairs = pairs.intersect(model.earlier).subtract(together)
            if not pairs.is_empty():
                raise Dependence(model, write, read, pairs).refusal(
                    f"{refusal}: a value flows from one iteration to another",
                    "allocate at a loop further out, or keep a sliding window with reuse_at",
                )
