"""Where the elements of a banked array are, and keeping callers and callees agreed on it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from allo_like.errors import ScheduleError
from allo_like.ir.linear import Linear
from allo_like.ir.stmt import Design, View
from allo_like.ir.substitute import with_buffers
from allo_like.ir.symbols import Banking, Buffer, Partition, Stream
from allo_like.ir.visit import buffers_in, calls_of

#: A bank's number along each dimension.
BankId = tuple[int, ...]
Node = TypeVar("Node", bound=Hashable)


@lru_cache(maxsize=4096)
def bank_ranges(buffer: Buffer, dim: int) -> list[range]:
    """The subscripts that each bank holds along one dimension. Each FIFO of a stream is a bank."""
    extent, banking = buffer.shape[dim], buffer.banking_of(dim)
    if isinstance(buffer, Stream):
        banking = Banking(dim, Partition.Complete, extent)
    if banking is None:
        return [range(extent)]
    if banking.kind is Partition.Cyclic:
        return [range(first, extent, banking.banks) for first in range(banking.banks)]
    size = -(-extent // banking.banks)
    return [range(first, min(first + size, extent)) for first in range(0, extent, size)]


def bank_count(buffer: Buffer) -> int:
    return math.prod(len(bank_ranges(buffer, dim)) for dim in range(len(buffer.shape)))


def banks(buffer: Buffer) -> Iterator[tuple[BankId, tuple[range, ...]]]:
    per_dim = [list(enumerate(bank_ranges(buffer, dim))) for dim in range(len(buffer.shape))]
    for choice in itertools.product(*per_dim):
        yield tuple(number for number, _ in choice), tuple(held for _, held in choice)


def locate(ranges: list[range], subscript: Linear) -> tuple[Linear, Linear]:
    """The bank along one dimension, and the position in it."""
    if len(ranges) == 1:
        return Linear({}), subscript
    if len(ranges[0]) == 1:
        return subscript, Linear({})
    if ranges[0].step > 1:
        return subscript % len(ranges), subscript // len(ranges)
    return subscript // len(ranges[0]), subscript % len(ranges[0])


def bindings(design: Design) -> Iterator[tuple[Buffer, View]]:
    """Each array parameter, with what each call passes for it."""
    for function in design.functions.values():
        for call in calls_of(function):
            yield from design.functions[call.callee].views(call).items()


def connected(start: Node, links: Iterable[tuple[Node, Node]]) -> list[Node]:
    """`start`, and all that the links lead to from it."""
    following = defaultdict(list)
    for source, target in links:
        following[source].append(target)
    found = [start]
    for node in found:
        found += [other for other in dict.fromkeys(following[node]) if other not in found]
    return found


def aliases(design: Design, buffer: Buffer) -> list[Buffer]:
    """The buffer, and all that calls bind it to, in either direction."""
    upward = [(param, arg.buffer) for param, arg in bindings(design)]
    return connected(buffer, [*upward, *((arg, param) for param, arg in upward)])


def owners(design: Design, buffer: Buffer) -> list[Buffer]:
    """Where the elements are stored: in the buffer, or for a callee's parameter in its callers' arrays."""
    upward = [(param, arg.buffer) for param, arg in bindings(design)]
    return [found for found in connected(buffer, upward) if found not in dict(upward)]


def linked_dims(design: Design) -> dict[tuple[Buffer, int], list[tuple[Buffer, int]]]:
    """For each dimension of a buffer, the dimensions that calls pass it to or take it from."""
    links = defaultdict(list)
    for param, arg in bindings(design):
        for inner, outer in enumerate(() if param.is_unbounded else arg.kept):
            links[param, inner].append((arg.buffer, outer))
            links[arg.buffer, outer].append((param, inner))
    return links


def with_banking(
    design: Design, requests: Iterable[tuple[Buffer, Banking]], insist: bool = True
) -> tuple[Design, dict[Buffer, Buffer]]:
    """Banks the buffers and all that calls bind them to. Also returns what each buffer became.

    A request for a dimension that is banked another way is refused, or without `insist` dropped.
    """
    links = linked_dims(design)
    changed: dict[Buffer, Buffer] = {}
    pending = list(requests)[::-1]
    while pending:
        buffer, banking = pending.pop()
        current = changed.get(buffer, buffer)
        present = current.banking_of(banking.dim)
        if (
            insist
            and present
            and present != banking
            and not present.banks == banking.banks == buffer.shape[banking.dim]
        ):
            raise ScheduleError(
                f"dimension {banking.dim + 1} of {buffer.name} is already partitioned "
                f"({present.kind.name.lower()}, {present.banks} banks)",
                buffer.span,
                remedy="partition each dimension one way; a partition also reaches callers and callees",
            )
        if not present:
            ordered = sorted((*current.banking, banking), key=lambda entry: entry.dim)
            changed[buffer] = replace(current, banking=tuple(ordered))
            pending += [(other, replace(banking, dim=dim)) for other, dim in links[buffer, banking.dim]]
    return with_exchanged(design, changed), changed


def with_exchanged(design: Design, changed: Mapping[Buffer, Buffer]) -> Design:
    """Exchanges buffers for others of the same shape and type, in every function that has them."""
    touched = (
        function
        for function in design.functions.values()
        if not changed.keys().isdisjoint([*function.signature, *buffers_in(function.body)])
    )
    return design.with_functions(*(with_buffers(function, changed) for function in touched))
