"""`partition`: spreads an array over banks, in every function that sees it."""

from collections.abc import Sequence

from allo_like.analysis.trips import MOST_INSTANCES
from allo_like.errors import ScheduleError
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Banking, Buffer, Partition, Stream
from allo_like.lowering.layouts import bank_count, with_banking
from allo_like.schedule.handles import whole_number


def partition(design: Design, buffer: Buffer, kind: int, dim: int | Sequence[int], factor: int) -> Design:
    if kind not in tuple(Partition):
        raise ScheduleError(
            f"{kind!r} is no partition type", remedy="use Partition.Complete, Block or Cyclic"
        )
    kind = Partition(kind)
    listed = [whole_number(d, "dim", 0) for d in (dim if isinstance(dim, Sequence) else [dim])]
    rank = len(buffer.shape)
    if max(listed, default=rank + 1) > rank:
        raise ScheduleError(
            f"{buffer.name} has {rank} dimension{'s' * (rank != 1)}, so dim cannot be {dim}",
            buffer.span,
            remedy="dim counts from 1, and 0 means every dimension",
        )
    if kind is not Partition.Complete:
        factor = whole_number(factor, f"the factor of a {kind.name.lower()} partition", 1)
    # Each FIFO is already a memory of its own, and nothing can be added to single elements.
    if isinstance(buffer, Stream) or bank_count(buffer) == buffer.size:
        return design
    requests = []
    for axis in range(rank) if 0 in listed else [d - 1 for d in listed]:
        if axis in dict(buffer.dynamic):
            raise ScheduleError(f"cannot partition {buffer.name}: its length is not constant", buffer.span)
        extent = buffer.shape[axis]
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
