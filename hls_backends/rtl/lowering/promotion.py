"""Keeps in registers the array elements that a loop comes back to in every iteration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import partial

from allo_like.analysis.accesses import Access, within
from allo_like.analysis.effects import Effects
from allo_like.analysis.model import Model
from allo_like.analysis.trips import trips
from allo_like.ir.build import FALSE, TRUE, guarded
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import linear
from allo_like.ir.places import Places
from allo_like.ir.scalars import BOOL
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Stmt, Store, View, While
from allo_like.ir.substitute import load_or_zero
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from allo_like.ir.visit import (
    declared_in,
    loaded_by,
    named_buffers,
    transform,
    walk,
    with_blocks,
    with_replacements,
)
from allo_like.lowering.layouts import bank_ranges, bindings, locate
from hls_backends.rtl.scheduling.banks import is_registers

Index = tuple[Expr, ...]
#: Comparing more pairs of accesses than this with ISL is not worth a register.
_MOST_PAIRS = 256


def promote(design: Design, block: Block, facts: tuple[Expr, ...] = ()) -> Block:
    """`facts` hold wherever the block runs."""
    result: list[Stmt] = []
    for stmt in block:
        before, after = list[Stmt](), list[Stmt]()
        if isinstance(stmt, For | While):
            promotion = _Promotion(design, stmt, facts)
            stmt, before, after = promotion.run(), promotion.before, promotion.after
        inside = (*facts, *within(stmt)) if isinstance(stmt, For) else facts
        result += [*before, with_blocks(stmt, partial(promote, design, facts=inside)), *after]
    return tuple(result)


class _Promotion:
    def __init__(self, design: Design, loop: For | While, facts: tuple[Expr, ...]) -> None:
        self.design, self.loop = design, loop
        #: The statements that fill the registers, and those that write them back.
        self.before: list[Stmt] = []
        self.after: list[Stmt] = []
        self.model = Model(design, (loop,), [f for f in facts if not loaded_by(f)], through_calls=False)
        self.registers: dict[Expr, tuple[Buffer, Buffer | None]] = {}

    def run(self) -> Stmt:
        called = (buffer for s in walk([self.loop]) if isinstance(s, Call) for buffer in named_buffers(s))
        off_limits = {*declared_in([self.loop]), *called}
        for buffer, accesses in self.model.by_buffer.items():
            plain = not isinstance(buffer, Stream) and buffer.lifetime is not Lifetime.CONSTANT
            if buffer.shape and plain and buffer not in off_limits:
                for index, group in self.candidates(buffer, accesses).items():
                    self.keep(buffer, index, group)
        if not self.registers:
            return self.loop
        values: dict[Expr, Expr] = {element: Load(held) for element, (held, _) in self.registers.items()}

        def rewrite(stmt: Stmt) -> Stmt | Block:
            new = with_replacements(stmt, values)
            if isinstance(new, Store) and (found := self.registers.get(Load(new.buffer, new.index))):
                held, changed = found
                marking = (Store(changed, (), TRUE, span=stmt.span),) if changed else ()
                return (Store(held, (), new.value, span=stmt.span), *marking)
            return new

        return transform((self.loop,), rewrite)[0]

    def candidates(self, buffer: Buffer, accesses: list[Access]) -> dict[Index, list[Access]]:
        groups: dict[Index, list[Access]] = defaultdict(list)
        for access in accesses:
            groups[tuple(e for e in access.index if e)].append(access)
        # A subscript that loads from an array may itself be promoted, so it waits for the next loop in.
        fixed = {
            index: group
            for index, group in groups.items()
            if all(self.model.is_fixed(e) and not any(b.shape for b in loaded_by(e)) for e in index)
            if not (is_registers(buffer) and all(isinstance(e, Const) for e in index))
        }
        if not any(access.writes for access in accesses):
            # An input with a free port is as cheap to read again.
            is_free = len(groups) <= 2 or (_in_own_banks(buffer, groups) and not self.has_rivals(buffer))
            return {} if is_free else fixed
        places = Places(groups if fixed else ())
        return {
            index: group
            for index, group in fixed.items()
            if self.is_alone(
                index, group, [a for i in places.meeting(index) if i != index for a in groups[i]]
            )
        }

    def has_rivals(self, buffer: Buffer) -> bool:
        """Whether another process reads the array, and so may want its ports."""
        bound = [(param, view.buffer) for param, view in bindings(self.design)]
        arrays = {array for param, array in bound if param is buffer}
        effects = Effects(self.design)
        written = {b for name in self.design.functions for b in effects.of_function(name)[1]}
        return any(array in arrays and param is not buffer and param not in written for param, array in bound)

    def is_alone(self, index: Index, group: list[Access], others: list[Access]) -> bool:
        """Whether no other subscript reaches the element while either of the two is written."""
        written = any(access.writes for access in group)
        rivals = [access for access in others if written or access.writes]
        if not rivals or len(rivals) > _MOST_PAIRS:
            return not rivals
        element = self.model.elements(View(group[0].buffer, index))
        return all(self.model.touched(rival).intersect_range(element).is_empty() for rival in rivals)

    def keep(self, buffer: Buffer, index: Index, group: list[Access]) -> None:
        span = group[0].span
        element, held = Load(buffer, index, span=span), Buffer(f"{buffer.name}_held", buffer.dtype, (), span)
        self.before.append(Declare(held, span=span))
        if not all(access.writes for access in group):
            self.before.append(Store(held, (), load_or_zero(buffer, index, span), span=span))
        writes = [access for access in group if access.writes]
        changed = None
        # Writing back an unchanged value could undo what another process has written since.
        if writes and not any(map(_always_runs, writes)):
            changed = Buffer(f"{buffer.name}_changed", BOOL, (), span)
            self.before += [Declare(changed, span=span), Store(changed, (), FALSE, span=span)]
        if writes:
            store = Store(buffer, index, Load(held), span=writes[0].span)
            self.after += guarded(Load(changed) if changed else TRUE, (store,), span)
        self.registers[element] = held, changed


def _in_own_banks(buffer: Buffer, indices: Collection[Index]) -> bool:
    """Whether each element is in a bank that is known, and that holds none of the others."""
    banks = {
        tuple(locate(bank_ranges(buffer, dim), linear(e))[0] for dim, e in enumerate(index))
        for index in indices
    }
    return len(banks) == len(indices) and not any(number.terms for bank in banks for number in bank)


def _always_runs(access: Access) -> bool:
    site = access.site
    return not site.conditions and all(isinstance(loop, For) and trips(loop).lo > 0 for loop in site.loops)
