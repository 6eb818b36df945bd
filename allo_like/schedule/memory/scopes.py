"""`set_scope`: what an array is built from."""

from dataclasses import replace

from allo_like.errors import ScheduleError
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Buffer, Lifetime, Partition, Stream
from allo_like.lowering.layouts import aliases, bank_count, owners, with_exchanged
from allo_like.memory import Memory
from allo_like.schedule.memory.partition import partition

#: "local" is registers up to this many elements.
_MOST_LOCAL_REGISTERS = 64
_RESOURCES = {"lutram": "LUTRAM", "bram": "BRAM", "uram": "URAM", "shared": "BRAM"}
_NAMES = ("registers", *_RESOURCES, "local", "global")


def set_scope(design: Design, buffer: Buffer, scope: str | Memory) -> Design:
    name = scope.lower() if isinstance(scope, str) else None
    if name not in _NAMES and not isinstance(scope, Memory):
        raise ScheduleError(
            f"there is no scope {scope!r}", buffer.span, remedy=f"use {', '.join(_NAMES)}, or a Memory"
        )
    if isinstance(buffer, Stream):
        raise ScheduleError(
            f"cannot set the scope of {buffer.name}: it is a FIFO, which its depth places",
            buffer.span,
            remedy="give `to` another depth",
        )
    if name == "registers" or (name == "local" and buffer.size <= _MOST_LOCAL_REGISTERS):
        return _in_registers(design, buffer)
    memory = scope if isinstance(scope, Memory) else None
    if name in _RESOURCES:
        memory = Memory(_RESOURCES[name])
    return with_exchanged(design, {owner: _in_ram(owner, memory) for owner in owners(design, buffer)})


def _in_registers(design: Design, buffer: Buffer) -> Design:
    if not buffer.shape:
        return design
    # Registers serve every access that the banks did.
    plain = {alias: replace(alias, banking=(), memory=None) for alias in aliases(design, buffer)}
    for alias in (alias for alias in plain if len(alias.shape) > len(buffer.shape)):
        leading = len(alias.shape) - len(buffer.shape)
        plain[alias] = replace(alias, banking=tuple(b for b in alias.banking if b.dim < leading))
    return partition(with_exchanged(design, plain), plain[buffer], Partition.Complete, 0, 0)


def _in_ram(buffer: Buffer, memory: Memory | None) -> Buffer:
    if memory is None:
        return replace(buffer, memory=None)
    refusal = f"cannot put {buffer.name} in {memory.resource}"
    if memory.resource != "AUTO" and bank_count(buffer) == buffer.size:
        raise ScheduleError(
            f"{refusal}: each of its elements is a register",
            buffer.span,
            remedy="a RAM needs an array that is not completely partitioned",
        )
    if memory.resource == "URAM" and buffer.data:
        raise ScheduleError(
            f"{refusal}: it has initial contents, which UltraRAM cannot hold",
            buffer.span,
            remedy='use "bram"',
        )
    if memory.resource == "LUTRAM" and not memory.storage_type and buffer.lifetime is not Lifetime.CONSTANT:
        memory = replace(memory, storage_type="RAM_2P")  # LUT RAM has one write port.
    return replace(buffer, memory=memory)
