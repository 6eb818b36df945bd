"""`partition` and `pack`: an array's banks and words, in every function that sees it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from allo_like.analysis.trips import MOST_INSTANCES
from allo_like.errors import ScheduleError
from allo_like.ir.scalars import MAX_BITS
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Banking, Buffer, Packing, Partition, Stream
from allo_like.lowering.layouts import bank_count, connected, linked_dims, with_banking, with_exchanged
from allo_like.schedule.handles import whole_number


def partition(design: Design, buffer: Buffer, kind: int, dim: int | Sequence[int], factor: int) -> Design:
    if kind not in tuple(Partition):
        raise ScheduleError(
            f"{kind!r} is no partition type", remedy="use Partition.Complete, Block or Cyclic"
        )
    kind = Partition(kind)
    listed = [whole_number(d, "dim", 0) for d in (dim if isinstance(dim, Sequence) else [dim])]
    # Each FIFO is already a memory of its own.
    if isinstance(buffer, Stream):
        return design
    rank = len(buffer.shape)
    if max(listed, default=rank + 1) > rank:
        raise ScheduleError(
            f"{buffer.name} has {rank} dimension{'s' * (rank != 1)}, so dim cannot be {dim}",
            buffer.span,
            remedy="dim counts from 1, and 0 means every dimension",
        )
    if kind is not Partition.Complete:
        factor = whole_number(factor, f"the factor of a {kind.name.lower()} partition", 1)
    # Nothing can be added to single elements.
    if bank_count(buffer) == buffer.size:
        return design
    requests = []
    for axis in range(rank) if 0 in listed else [d - 1 for d in listed]:
        if buffer.is_unbounded:
            raise ScheduleError(f"cannot partition {buffer.name}: its length is not constant", buffer.span)
        extent = buffer.shape[axis]
        # Allo's programs pass factors that mean nothing, so this cannot be a refusal.
        if kind is Partition.Complete and factor in range(1, extent):
            warnings.warn(
                f"a complete partition ignores factor={factor}: dimension {axis + 1} of {buffer.name} gets "
                f"{extent} banks; for {factor}, pass Partition.Cyclic or Partition.Block",
                stacklevel=6,
            )
        requests.append(
            (buffer, Banking(axis, kind, extent if kind is Partition.Complete else min(factor, extent)))
        )
    design, changed = with_banking(design, requests)
    if (banks := bank_count(changed.get(buffer, buffer))) > MOST_INSTANCES:
        raise ScheduleError(
            f"cannot give {buffer.name} {banks} banks: the limit is {MOST_INSTANCES}",
            buffer.span,
            remedy="partition fewer dimensions, or use Partition.Cyclic with a factor",
        )
    return design


def pack(design: Design, buffer: Buffer, axis: int, factor: int) -> Design:
    axis, factor = whole_number(axis, "the axis", 0), whole_number(factor, "the factor of a pack", 1)
    if isinstance(buffer, Stream) or buffer.is_unbounded:
        raise ScheduleError(f"cannot pack {buffer.name}: it is not an array of constant extents", buffer.span)
    if axis >= len(buffer.shape):
        raise ScheduleError(
            f"{buffer.name} has the shape {list(buffer.shape)}, so it has no axis {axis}",
            buffer.span,
            remedy="the axis of a pack counts from 0",
        )
    if factor * buffer.dtype.bits > MAX_BITS:
        raise ScheduleError(
            f"cannot pack {factor} elements of {buffer.name} in a word: the limit is {MAX_BITS} bits",
            buffer.span,
            remedy="give a smaller factor",
        )
    links = [(source, target) for source, targets in linked_dims(design).items() for target in targets]
    changed: dict[Buffer, Buffer] = {}
    for alias, dim in connected((buffer, axis), links) if factor > 1 else ():
        changed[alias] = replace(alias, packing=Packing(dim - len(alias.shape), factor))
        if alias.packing and alias.packing != changed[alias].packing:
            raise ScheduleError(
                f"{alias.name} is already packed, {alias.packing.factor} to a word along axis "
                f"{alias.packing.dim + len(alias.shape)}",
                alias.span,
                remedy="pack an array one way; partition its other dimensions",
            )
    return with_exchanged(design, changed)
