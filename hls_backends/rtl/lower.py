"""The passes between a scheduled design and the planning of its hardware, in order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.errors import KernelError
from allo_like.ir.expr import Const, Load
from allo_like.ir.stmt import Block, Call, Design, Store
from allo_like.ir.substitute import exchanged, inline_calls
from allo_like.ir.symbols import Banking, Buffer, Lifetime, Partition, Stream
from allo_like.ir.verify import verify
from allo_like.ir.visit import (
    declared_in,
    expressions,
    map_bodies,
    named_buffers,
    pruned,
    subexpressions,
    walk,
)
from allo_like.lowering.checks import insert_checks
from allo_like.lowering.fills import lower_fills
from allo_like.lowering.fixed import lower_fixed
from allo_like.lowering.layouts import bank_count
from allo_like.lowering.network import outline_processes
from allo_like.lowering.overlap import overlap_iterations
from allo_like.lowering.units import apply_units
from hls_backends.rtl.promotion import promote
from hls_backends.rtl.unrolling import unroll

#: A local array is split along a dimension of constant subscripts if that gives at most this many banks.
_MOST_AUTOMATIC_BANKS = 1024


def inline_everything(design: Design) -> Design:
    """Hardware has no call stack. A dataflow function's body stays together as one region."""
    for param in design.top.params:
        if isinstance(param, Buffer) and param.dynamic:
            raise KernelError(
                f"Verilog needs the length of {param.name}, since its RAM port has a fixed address width",
                param.span,
                remedy="give the array a constant length, and pass the used length as a scalar",
            )

    def is_plain(call: Call) -> bool:
        return not design.functions[call.callee].dataflow

    return pruned(map_bodies(design, lambda function: inline_calls(design, function.body, is_plain)))


def outline_hardware(design: Design) -> Design:
    return outline_processes(design, leading_views=False)


def unroll_loops(design: Design) -> Design:
    effects = Effects(design)
    return map_bodies(design, lambda function: with_registers(unroll(function.body, effects)))


def promote_elements(design: Design) -> Design:
    return map_bodies(design, lambda function: promote(design, function))


def with_registers(block: Block) -> Block:
    """Splits each local array along the dimensions where all its subscripts are constants."""
    passed = {buffer for stmt in walk(block) if isinstance(stmt, Call) for buffer in named_buffers(stmt)}
    varying: dict[Buffer, set[int]] = defaultdict(set)
    for stmt in walk(block):
        accesses: list[Load | Store] = [e for e in subexpressions(expressions(stmt)) if isinstance(e, Load)]
        for access in [*accesses, stmt] if isinstance(stmt, Store) else accesses:
            varying[access.buffer].update(d for d, e in enumerate(access.index) if not isinstance(e, Const))
    split: dict[Buffer, Buffer] = {}
    for buffer in declared_in(block):
        if (
            isinstance(buffer, Stream)
            or buffer in passed
            or buffer.memory
            or buffer.lifetime is Lifetime.CONSTANT
        ):
            continue
        dims = [d for d in range(len(buffer.shape)) if d not in varying[buffer] and not buffer.banking_of(d)]
        banking = (*buffer.banking, *(Banking(dim, Partition.Complete, buffer.shape[dim]) for dim in dims))
        if dims and bank_count(banked := replace(buffer, banking=banking)) <= _MOST_AUTOMATIC_BANKS:
            split[buffer] = banked
    return exchanged(block, split) if split else block


PASSES: tuple[Callable[[Design], Design], ...] = (
    inline_everything,
    lower_fills,
    lower_fixed,
    insert_checks,
    overlap_iterations,
    outline_hardware,
    unroll_loops,
    apply_units,
    promote_elements,
)


def lower(design: Design) -> Design:
    for step in PASSES:
        design = verify(step(design), after=step.__name__)
    return design
