"""The memories of an array, and which of them a subscript may reach."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from allo_like.ir.build import TRUE, as_expr
from allo_like.ir.expr import Expr
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.symbols import Buffer
from allo_like.lowering.layouts import BankId, bank_ranges, locate
from hls_backends.rtl.scheduling.values import calc, multiplexer


@dataclass(frozen=True)
class Bank:
    """One memory of a buffer: a register if it has one word, else a RAM. For a stream, one FIFO."""

    buffer: Buffer
    id: BankId

    @cached_property
    def ranges(self) -> tuple[range, ...]:
        return tuple(bank_ranges(self.buffer, dim)[number] for dim, number in enumerate(self.id))

    @cached_property
    def words(self) -> int:
        return math.prod(map(len, self.ranges))

    @cached_property
    def name(self) -> str:
        split = (number for dim, number in enumerate(self.id) if len(bank_ranges(self.buffer, dim)) > 1)
        return "_".join([self.buffer.name, *map(str, split)])

    def positions(self) -> list[int]:
        """Where the bank's words are in the whole array, counted in row-major order."""
        return _positions(self.ranges, self.buffer.shape)

    @property
    def width(self) -> int:
        return self.buffer.dtype.bits

    @property
    def address_width(self) -> int:
        return max(1, (self.words - 1).bit_length())


def is_registers(buffer: Buffer) -> bool:
    return all(len(bank_ranges(buffer, dim)[0]) == 1 for dim in range(len(buffer.shape)))


def banks_reached(buffer: Buffer, index: Sequence[Expr]) -> Iterator[tuple[Bank, list[Expr], Expr]]:
    """Each bank that the element may be in, the conditions for that, and its address there."""
    choices = [list(_candidates(bank_ranges(buffer, dim), linear(e))) for dim, e in enumerate(index)]
    for combination in itertools.product(*choices):
        bank = Bank(buffer, tuple(number for number, _, _ in combination))
        address = Linear({})
        for held, (_, _, position) in zip(bank.ranges, combination, strict=True):
            address = address * len(held) + position
        yield bank, [chosen for _, chosen, _ in combination], address.expr()


def picked(buffer: Buffer, index: Sequence[Expr], values: Mapping[Bank, Expr]) -> Expr:
    """The value from whichever bank holds the element."""
    level = {bank.id: value for bank, value in values.items()}
    for dim in reversed(range(len(index))):
        selector, numbering = _selector(bank_ranges(buffer, dim), linear(index[dim]))
        groups: dict[tuple[int, ...], dict[int, Expr]] = {}
        for (*outer, number), value in level.items():
            groups.setdefault(tuple(outer), {})[numbering(number)] = value
        level = {outer: multiplexer(selector.expr(), cases) for outer, cases in groups.items()}
    return level.get((), as_expr(0))


def table_reached(rom: Buffer, index: Sequence[Expr]) -> tuple[tuple[int, ...], Expr]:
    """The items of a constant array that the subscripts may name, and the address among those.

    Constant subscripts leave a smaller table, and so do those of an unrolled loop, which skip elements.
    """
    forms = [linear(subscript) for subscript in index]
    if any(not form.terms and not 0 <= form.constant < n for form, n in zip(forms, rom.shape, strict=True)):
        return (0,), as_expr(0)
    held = [_reached(form, n) for form, n in zip(forms, rom.shape, strict=True)]
    address = Linear({})
    for form, subscripts in zip(forms, held, strict=True):
        address = address * len(subscripts) + (form - subscripts.start) // subscripts.step
    return tuple(rom.data[position] for position in _positions(held, rom.shape)), address.expr()


def _positions(held: Sequence[range], shape: Sequence[int]) -> list[int]:
    found = [0]
    for subscripts, extent in zip(held, shape, strict=True):
        found = [base * extent + subscript for base in found for subscript in subscripts]
    return found


def _reached(subscript: Linear, extent: int) -> range:
    """The elements of a dimension that the subscript may name; at least one."""
    stride = subscript.stride or extent
    return range(subscript.constant % stride, extent, stride) or range(extent)


def _selector(ranges: list[range], subscript: Linear) -> tuple[Linear, Callable[[int], int]]:
    """What chooses the bank, and its value for each bank. Neighbours in a cyclic array share one."""
    if len(ranges[0]) > 1 and ranges[0].step > 1:
        return Linear(subscript.terms) % len(ranges), lambda bank: (bank - subscript.constant) % len(ranges)
    return locate(ranges, subscript)[0], lambda bank: bank


def _candidates(ranges: list[range], subscript: Linear) -> Iterator[tuple[int, Expr, Linear]]:
    selector, numbering = _selector(ranges, subscript)
    position = locate(ranges, subscript)[1]
    if not selector.terms:
        bank = locate(ranges, subscript)[0].constant
        yield from [(bank, TRUE, position)] if 0 <= bank < len(ranges) else []
        return
    cyclic = len(ranges[0]) > 1 and ranges[0].step > 1
    stride = math.gcd(subscript.stride, len(ranges)) if cyclic else 1
    for bank in range(len(ranges)) if len(ranges[0]) > 1 else _reached(subscript, len(ranges)):
        value = numbering(bank)
        if selector.lo <= value <= selector.hi and value % stride == 0:
            if cyclic:
                carry = (value + subscript.constant) // len(ranges)
                position = Linear(subscript.terms) // len(ranges) + carry
            yield bank, calc(Op.EQ, selector.expr(), value), position
