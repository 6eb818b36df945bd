"""Arrays that enter or leave on stream pins, in row-major order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from allo_like.analysis.trips import most_trips
from allo_like.errors import KernelError
from allo_like.ir.build import TRUE, cast, exact, guarded, loop_nest
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.interface import item_bytes
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import integer
from allo_like.ir.stmt import Block, Put, Stmt, Store
from allo_like.ir.symbols import Buffer, Stream
from hls_backends.rtl.axi.edits import Edits
from hls_backends.rtl.axi.groups import Group
from hls_backends.rtl.axi.ports import as_stored, chunk_type, concatenated, extents_of, position
from hls_backends.rtl.axi.transfers import gather, receive


@dataclass(frozen=True)
class Serial:
    """Above its lanes, an output's item has a bit for each byte that counts, and one if it is the last."""

    stream: Stream
    lanes: int


def _size(array: Buffer) -> Linear:
    extents = extents_of(array)
    return position([(linear(e) - 1).expr() for e in extents], extents) + 1


def is_in_order(groups: Sequence[Group], lanes: int) -> bool:
    """Whether the design itself goes through the whole array once, `lanes` elements at a time."""
    if len(groups) != 1 or not groups[0].foreseen or groups[0].cue or groups[0].grid:
        return False
    (group,) = groups
    loops = [loop for loop in group.loops if most_trips(loop) > 1]
    if (
        len(group.loops) < len(group.around)
        or group.condition
        or any(linear(x.start) != Linear({}) for x in loops)
    ):
        return False
    stops, chunks = [loop.stop for loop in loops], group.chunks
    step = group.lanes * len(chunks)
    turn = position([Var(loop.var) for loop in loops], stops)
    expected = [turn * step + number * lanes for number in range(len(chunks))]
    if group.lanes != lanes or [chunk.first for chunk in chunks] != expected:
        return False
    # Every element of an output is written, so its one place in the loops writes it, whatever the conditions.
    if not all(lane for chunk in chunks for lane in chunk.lanes):
        return False
    if group.array.dynamic:
        return step == 1 and list(map(linear, stops)) == list(map(linear, extents_of(group.array)))
    items = math.prod(stop.lo for stop in stops) * len(chunks)
    return all(stop.lo == stop.hi for stop in stops) and items == -(-group.array.size // lanes)


def flattened(array: Buffer) -> Buffer:
    if array.dynamic and len(array.shape) > 1:
        raise KernelError(
            f"{array.name} has a run-time shape, so its stream carries one element at a time",
            array.span,
            remedy="leave `width` out",
        )
    return Buffer(array.name, array.dtype, (array.size,), array.span, dynamic=array.dynamic)


def flat_copy(local: Buffer, flat: Buffer, is_output: bool, lanes: int) -> Block:
    """A copy in which each iteration is one item of the stream, even where that spans rows."""
    size, span = _size(flat), local.span

    def move(place: Linear) -> Block:
        index: list[Expr] = []
        rest = place
        for extent in reversed(local.shape[1:]):
            index, rest = [(rest % extent).expr(), *index], rest // extent
        ends = (local, (rest.expr(), *index)), (flat, (place.expr(),))
        source, target = ends if is_output else ends[::-1]
        inside = exact(Op.LT, place.expr(), size.expr()) if place.constant else TRUE
        return guarded(inside, (Store(*target, Load(*source), span=span),), span)

    def item(counters: tuple[Expr, ...]) -> Block:
        return tuple(stmt for lane in range(lanes) for stmt in move(linear(counters[0]) * lanes + lane))

    return loop_nest([f"{local.name}_item"], [((size + (lanes - 1)) // lanes).expr()], item, span)


def serialised(body: Block, group: Group, lanes: int, name: str) -> tuple[Block, Serial]:
    """`group` is all the uses of its array, and goes through it in order."""
    array, edits = group.array, Edits()
    size, data = item_bytes(array.dtype), chunk_type(array, lanes)
    dtype = integer(data.bits + lanes * size + 1, False) if group.writes else data
    stream = Stream(name, dtype, (), array.span)
    group = replace(group, most_lanes=lanes, least_lanes=lanes)

    def send(first: Linear, wanted: list[Expr], values: list[Expr]) -> Stmt:
        flags = [bit for bit in wanted for _ in range(size)]
        flags.append(exact(Op.GE, (first + lanes).expr(), _size(array).expr()))
        parts = [*map(as_stored, values), *(cast(flag, integer(1, False)) for flag in flags)]
        return Put(stream, (), concatenated(parts), span=group.touches[0].access.span)

    if group.writes:
        gather(group, edits, send)
    else:
        receive(group, stream, edits)
    return edits.applied(body), Serial(stream, lanes)
