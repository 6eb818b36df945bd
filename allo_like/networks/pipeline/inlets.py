"""How a process takes an operand from a FIFO, whose words hold `width` neighbours along the last dimension.

An operand that is used in the order of its arrival needs one register. Any other goes through a window: a
circular RAM that the process fills at an even rate while it computes, far enough ahead that each word is
there when it is first needed. For a convolution that is a line buffer, and for a matrix product two rows.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from allo_like.errors import Span
from allo_like.frontend.layers.shapes import position, within
from allo_like.ir import build
from allo_like.ir.build import exact
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, holding, integer
from allo_like.ir.stmt import Block, Declare, Get, Pipeline, Stmt, Store
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Banking, Buffer, Partition, Stream
from allo_like.library.stock import tiles
from allo_like.networks.pipeline.timing import Integers, Nest, bounds, grid_of
from allo_like.networks.stages import counter, divisors, extent_of, loop_over

#: The points at which a window is sized. Between them, the inner loops count as all happening at once.
_MOST_POINTS = 1 << 17


@dataclass
class Inlet:
    stream: Stream
    span: Span
    #: Before the nest; in an iteration that computes, before that; and at the end of every iteration.
    setup: list[Stmt] = field(default_factory=list)
    reads: list[Stmt] = field(default_factory=list)
    refill: list[Stmt] = field(default_factory=list)
    #: What stands for each load.
    values: dict[Expr, Expr] = field(default_factory=dict)
    #: The words that it takes before the nest, and the iterations in which it takes the others.
    lead: int = 0
    times: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    window_bits: int = 0

    def register(self, name: str, dtype: AlloType, first: int = 0) -> Load:
        value = Load(Buffer(f"{self.stream.name}_{name}", dtype, (), self.span))
        self.setup += [Declare(value.buffer, span=self.span), self.set(value, Const(first, dtype))]
        return value

    def set(self, register: Load, value: Expr) -> Store:
        return Store(register.buffer, (), build.cast(value, register.dtype), span=self.span)

    def add(self, register: Load, amount: Expr | int) -> Store:
        return self.set(register, exact(Op.ADD, register, amount))

    def branch(self, condition: Expr, then: Sequence[Stmt], otherwise: Sequence[Stmt] = ()) -> Block:
        return build.guarded(condition, tuple(then), self.span, tuple(otherwise))


def word_of(values: Sequence[Expr]) -> Expr:
    """The first in the low bits."""
    if len(values) == 1:
        return values[0]
    bits = values[0].dtype.bits
    dtype = integer(bits * len(values), False)
    lanes = (
        build.operation(Op.SHL, (build.to_word(value, dtype), build.as_expr(lane * bits)), dtype)
        for lane, value in enumerate(values)
    )
    return reduce(lambda low, high: build.operation(Op.OR, (low, high), dtype), lanes)


def _lane(word: Expr, lane: int, dtype: AlloType) -> Expr:
    return word if word.dtype == dtype else build.from_word(exact(Op.SHR, word, lane * dtype.bits), dtype)


def inlet_for(stream: Stream, loads: Sequence[Load], nest: Nest, span: Span) -> Inlet:
    """`loads` are the distinct lanes of one load of the stage."""
    inlet, source = Inlet(stream, span), loads[0].buffer
    width, lanes = stream.dtype.bits // source.dtype.bits, len(loads)
    places = [position(load.index, source.shape) for load in loads]
    inside = all(within(load.index, source.shape).lo for load in loads)
    is_dense = stream.capacity * width == source.size
    for depth in range(len(nest.loops) + 1 if inside and is_dense and width % lanes == 0 else 0):
        extents = tuple(map(extent_of, nest.loops[:depth]))
        first = position(tuple(map(Var, nest.loops[:depth])), extents) * lanes
        if math.prod(extents) * lanes == source.size and places == [first + n for n in range(lanes)]:
            _in_order(inlet, loads, nest, depth, width // lanes)
            return inlet
    _Window(inlet, loads, nest, width).build()
    return inlet


def _in_order(inlet: Inlet, loads: Sequence[Load], nest: Nest, depth: int, parts: int) -> None:
    """Each point of the first `depth` loops uses the next part of a word."""
    dtype, word = loads[0].dtype, inlet.register("word", inlet.stream.dtype)
    advance: Block = (Get(inlet.stream, (), word.buffer, span=inlet.span),)
    if parts > 1:
        left = inlet.register("left", holding(0, parts - 1))
        shift = inlet.set(word, exact(Op.SHR, word, len(loads) * dtype.bits))
        fresh = (*advance, inlet.set(left, build.as_expr(parts - 1)))
        advance = inlet.branch(exact(Op.EQ, left, 0), fresh, (shift, inlet.add(left, -1)))
    inlet.reads += inlet.branch(
        build.all_of(exact(Op.EQ, Var(var), 0) for var in nest.loops[depth:]), advance
    )
    inlet.values = {load: _lane(word, lane, dtype) for lane, load in enumerate(loads)}
    inlet.times = nest.times(nest.loops[:depth])[::parts]


@dataclass(frozen=True)
class _Place:
    """Of an element: its word, which of the word's `parts` has it, and its lane in that."""

    word: tuple[Linear, ...]
    part: Linear
    parts: int
    lane: int


def _place(load: Load, width: int) -> _Place:
    *leading, last = map(linear, load.index)
    lanes = math.gcd(last.stride, width)
    parts, group = width // lanes, last // lanes
    return _Place((*leading, group // parts), group % parts, parts, last.constant % lanes)


class _Window:
    """Its RAMs are banks, among which the words are dealt out, and copies of those where lanes still meet."""

    def __init__(self, inlet: Inlet, loads: Sequence[Load], nest: Nest, width: int) -> None:
        self.inlet, self.nest = inlet, nest
        *leading, last = loads[0].buffer.shape
        self.shape = (*leading, tiles(last, width))
        self.places = {load: _place(load, width) for load in loads}
        self.words = list(dict.fromkeys(place.word for place in self.places.values()))
        self.banks = tuple(_banks([word[dim] for word in self.words], n) for dim, n in enumerate(self.shape))
        self.total = math.prod(self.shape)
        common = math.gcd(self.total, nest.iterations)
        #: So many words in so many iterations.
        self.rate = self.total // common, nest.iterations // common

    def build(self) -> None:
        inlet, span = self.inlet, self.inlet.span
        inlet.lead, depth = self._sizes()
        rams: dict[tuple[Linear, ...], tuple[tuple[int, ...], int]] = {}
        copies: Counter[tuple[int, ...]] = Counter()
        for word in self.words:
            bank = tuple(form.constant % banks for form, banks in zip(word, self.banks, strict=True))
            rams[word] = bank, copies.total()
            copies[bank] += 1
        banking = (Banking(0, Partition.Complete, len(rams)),) if len(rams) > 1 else ()
        window = Buffer(
            f"{inlet.stream.name}_window", inlet.stream.dtype, (len(rams), depth), span, banking=banking
        )
        inlet.setup.append(Declare(window, span=span))
        inlet.window_bits = window.size * window.dtype.bits
        read = {word: self._read(window, number, word) for word, (_, number) in rams.items()}
        for load, place in self.places.items():
            inlet.values[load] = _lane(_part(read[place.word], place), place.lane, load.dtype)
        self._fill(self._receive(window, list(rams.values())))

    def _sizes(self) -> tuple[int, int]:
        """The head start in words, and the depth of each RAM."""
        nest, (words, iterations) = self.nest, self.rate
        count = sum(
            math.prod(map(extent_of, nest.loops[: n + 1])) <= _MOST_POINTS for n in range(len(nest.loops))
        )
        loops = nest.loops[: max(count, 1)]
        grid, starts = grid_of(loops), nest.times(loops)
        ends = np.append(starts[1:], nest.iterations)
        oldest, newest = np.full(len(starts), self.total - 1), np.zeros(len(starts), np.int64)
        for word in self.words:
            reach = np.zeros((2, *map(extent_of, loops)), np.int64)
            for form, extent in zip(word, self.shape, strict=True):
                for side, bound in enumerate(bounds(form, grid)):
                    reach[side] = reach[side] * extent + np.clip(bound, 0, extent - 1)
            oldest, newest = np.minimum(oldest, reach[0].ravel()), np.maximum(newest, reach[1].ravel())
        lead = int((newest + 1 - starts * words // iterations).max())
        held_from = np.minimum.accumulate(oldest[::-1])[::-1]
        held_to = np.minimum(lead + ends * words // iterations, self.total)
        # Within a block of words, addresses do not rise in the order of arrival.
        block = max(
            (banks * math.prod(self.shape[dim + 1 :]) for dim, banks in enumerate(self.banks) if banks > 1),
            default=1,
        )
        held = int((-(-held_to // block) - held_from // block).max()) * block // math.prod(self.banks)
        return lead, 1 << max(held - 1, 1).bit_length()

    def _read(self, window: Buffer, ram: int, word: tuple[Linear, ...]) -> Load:
        inlet, span = self.inlet, self.inlet.span
        rows = tuple((form // banks).expr() for form, banks in zip(word, self.banks, strict=True))
        extents = tuple(extent // banks for extent, banks in zip(self.shape, self.banks, strict=True))
        address = (position(rows, extents) % window.shape[1]).expr()
        inside = within(tuple(form.expr() for form in word), self.shape)
        value = build.select(
            inside, Load(window, (build.as_expr(ram), address), span=span), Const(0, window.dtype)
        )
        held = Load(Buffer(f"{inlet.stream.name}_word{ram}", window.dtype, (), span))
        inlet.reads += [Declare(held.buffer, span=span), inlet.set(held, value)]
        return held

    def _receive(self, window: Buffer, rams: Sequence[tuple[tuple[int, ...], int]]) -> Block:
        """Takes one word, stores it in its bank's RAMs, and counts on like an odometer."""
        inlet, span = self.inlet, self.inlet.span
        address = inlet.register("at", holding(0, window.shape[1] - 1))
        # From the innermost: a register, its extent, and how far a step of it moves the address.
        digits: list[tuple[Load, int, int]] = []
        bank_digits: dict[int, Load] = {}
        run = stride = 1
        for dim in reversed(range(len(self.shape))):
            if (banks := self.banks[dim]) > 1:
                if run > 1:
                    digits.append((inlet.register(f"row{dim}", holding(0, run - 1)), run, stride))
                bank_digits[dim] = inlet.register(f"bank{dim}", holding(0, banks - 1))
                digits.append((bank_digits[dim], banks, 0))
                run, stride = 1, stride * run
            run *= self.shape[dim] // banks
        step: Block = (inlet.add(address, 1),)
        for number, (digit, extent, moves) in reversed(list(enumerate(digits))):
            back = sum((n - 1) * by for _, n, by in digits[:number])
            onward = [inlet.add(digit, 1), *[inlet.add(address, moves - back)] * (moves != back)]
            step = inlet.branch(
                exact(Op.EQ, digit, extent - 1), (inlet.set(digit, build.FALSE), *step), onward
            )
        item = Buffer(f"{inlet.stream.name}_item", window.dtype, (), span)
        stores: list[Stmt] = []
        for bank, ram in rams:
            is_ours = build.all_of(exact(Op.EQ, digit, bank[dim]) for dim, digit in bank_digits.items())
            stores += inlet.branch(
                is_ours, [Store(window, (build.as_expr(ram), address), Load(item), span=span)]
            )
        return (Declare(item, span=span), Get(inlet.stream, (), item, span=span), *stores, *step)

    def _fill(self, receive: Block) -> None:
        inlet, (words, iterations), rest = self.inlet, self.rate, self.total - self.inlet.lead
        var = counter(f"{inlet.stream.name}_lead", inlet.lead, inlet.span)
        ahead = replace(loop_over(var, substituted(receive, {})), pipeline=Pipeline())
        inlet.times = -(-np.arange(1, rest + 1) * iterations // words) - 1
        if rest:
            left = inlet.register("left", holding(0, rest), rest)
            refill = inlet.branch(exact(Op.NE, left, 0), (*receive, inlet.add(left, -1)))
            if words < iterations:
                credit = inlet.register("credit", holding(words - iterations, words), words - iterations)
                due = (*refill, inlet.add(credit, words - iterations))
                refill = inlet.branch(exact(Op.GE, credit, 0), due, [inlet.add(credit, words)])
            inlet.refill += refill
        inlet.setup.append(ahead)


def _banks(forms: Sequence[Linear], extent: int) -> int:
    """The fewest that keep these subscripts as far apart as banks can, each always in the same one."""
    choices = divisors(math.gcd(extent, *(form.stride for form in forms)))
    return max(choices, key=lambda banks: len({form.constant % banks for form in forms}))


def _part(word: Expr, place: _Place) -> Expr:
    if place.parts == 1:
        return word
    dtype, which = integer(word.dtype.bits // place.parts, False), place.part.expr()

    def among(parts: range) -> Expr:
        if len(parts) == 1:
            return build.cast(exact(Op.SHR, word, parts[0] * dtype.bits), dtype)
        half = 1 << (len(parts) - 1).bit_length() - 1
        is_high = exact(Op.NE, exact(Op.AND, which, half), 0)
        return build.select(is_high, among(parts[half:]), among(parts[:half]))

    return among(range(place.parts))
