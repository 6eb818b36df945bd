"""The ways to fold a stage onto hardware: how many lanes each loop has, and what that costs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from allo_like.autoscheduler.tiles import tight_factors
from allo_like.hardware.devices import Area
from allo_like.hardware.operators import Costs, area_of
from allo_like.hardware.widths import used_bits
from allo_like.ir.build import is_op
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.linear import is_affine, step_along
from allo_like.ir.ops import Op
from allo_like.ir.scalars import FixedType, Float, raw_type
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import subexpressions, symbols_in
from allo_like.library.stock import tiles
from allo_like.lowering.fixed import on_raw
from allo_like.networks.pipeline.pairs import Pairing, pairing_of
from allo_like.networks.stages import Stage, divisors, extent_of, loads_in

#: Of a FIFO's word: well within the widest integer of Vitis HLS.
_WIDEST_WORD = 2048
#: Of a stage that takes no DSP, which the budget would otherwise not limit.
_MOST_FREE_LANES = 64
#: To put two weights together and take their products apart.
_PAIR_LUTS = 24
#: From a FIFO or a RAM to the operators, and on to the next FIFO.
_MEMORY_CYCLES = 6


@dataclass(frozen=True, eq=False)
class Folding:
    stage: Stage
    #: For the innermost loop of the stage's space, and for the loops of its fold. The first need not
    #: divide its extent: the last word of each row then has spare lanes.
    lanes: Mapping[Symbol, int]
    #: How many sums take turns in each lane, so that a float adder need not wait for its own result.
    turns: int
    #: Cycles for each iteration.
    interval: int
    pairing: Pairing | None
    area: Area

    @property
    def width(self) -> int:
        """The results that it gives at a time."""
        return math.prod(self.lanes.get(var, 1) for var in self.stage.space)

    @property
    def size(self) -> int:
        return math.prod(self.lanes.values())

    def steps(self, var: Symbol) -> int:
        return tiles(extent_of(var), self.lanes.get(var, 1))

    @property
    def words(self) -> int:
        """That it hands on."""
        return math.prod(map(self.steps, self.stage.space))

    @cached_property
    def cycles(self) -> int:
        return self.words * math.prod(map(self.steps, self.stage.inner)) * self.interval

    @property
    def multipliers(self) -> int:
        """The products that it adds up in a cycle."""
        return self.size if self.stage.op is Op.ADD and is_op(self.stage.value, Op.MUL) else 0


def is_tabulated(load: Load) -> bool:
    """Whether the constants can be laid out in the order of their use, at no great cost in room."""
    used = math.prod(map(extent_of, symbols_in(*load.index))) if all(map(is_affine, load.index)) else math.inf
    return load.buffer.lifetime is Lifetime.CONSTANT and used <= 4 * load.buffer.size


def _datapath(stage: Stage) -> Expr:
    """One lane as back ends get it: on raw integers, with a variable for each value from memory."""
    root = stage.folded(Load(stage.target, stage.index), stage.value) if stage.op else stage.value
    raw: dict[Expr, Expr] = {}
    for expr in subexpressions([root]):
        dtype = raw_type(expr.dtype) if isinstance(expr.dtype, FixedType) else expr.dtype
        if isinstance(expr, Cast | Operation):
            raw[expr] = on_raw(expr, [raw[operand] for operand in expr.operands])
        elif isinstance(expr, Const):
            raw[expr] = Const(expr.raw, dtype)
        else:
            raw[expr] = Var(Symbol("operand", dtype, expr.span, (expr.lo, expr.hi)))
    return raw[root]


def latency(stage: Stage, costs: Costs) -> int:
    """A generous estimate of the cycles from a stage's operands to its result."""
    root = _datapath(stage)
    own = costs.of_values(used_bits([root]))
    ready: dict[Expr, float] = {}
    for expr in subexpressions([root]):
        start = max((ready[operand] for operand in expr.operands), default=0)
        ready[expr] = start + (own[expr].cycles if expr in own else 0)
    return _MEMORY_CYCLES + math.ceil(2 * ready[root])


def foldings(stage: Stage, streamed: Collection[Buffer], costs: Costs, dsp: int) -> list[Folding]:
    """The first is the smallest. No float sum has lanes of its own, so every result keeps its bits."""
    dtype, loads = stage.target.dtype, loads_in(stage.value)
    lane = area_of([_datapath(stage)], costs.fabric)
    pairing = pairing_of(stage, costs.fabric) if lane.dsp == 1 else None
    most = max(1, int(dsp // lane.dsp) * (2 if pairing else 1)) if lane.dsp else _MOST_FREE_LANES
    in_place = [load.index for load in loads if load.buffer not in streamed and not is_tabulated(load)]
    in_place += [] if stage.target in streamed else [stage.index]
    variables = [*stage.space[-1:], *(() if isinstance(dtype, Float) else stage.inner)]
    variables = [var for var in variables if all(_can_bank(index, var) for index in in_place)]
    adder = costs.float_unit(Op.ADD, dtype).cycles if isinstance(dtype, Float) and stage.op is Op.ADD else 0
    found: list[Folding] = []
    reads = [(load.dtype.bits, symbols_in(*load.index)) for load in loads if load.buffer in streamed]
    # Spare lanes of a loop that moves through another stage's array would need banks that do not divide it.
    uneven = [
        var for var in stage.space if stage.op and lane.dsp and all(var not in used for _, used in reads)
    ]
    for counts in itertools.product(*(_counts(extent_of(var), most, var in uneven) for var in variables)):
        lanes, size = dict(zip(variables, counts, strict=True)), math.prod(counts)
        width = math.prod(lanes.get(var, 1) for var in stage.space)
        if size > most or width * dtype.bits > _WIDEST_WORD:
            continue
        # Each result has its register and its part of a FIFO, and each read of an operand its own RAM.
        bits = width * dtype.bits + sum(n * math.prod(lanes.get(var, 1) for var in used) for n, used in reads)
        if any(extent_of(var) % count for var, count in lanes.items()):
            # Its readers need a window.
            bits += 2 * width * dtype.bits
        pairs = width // 2 * (size // width) if pairing else 0
        for turns, interval in _turns(stage, width, math.ceil(adder)):
            luts = pairs * _PAIR_LUTS + 3 * bits + (turns - 1) * width * dtype.bits / 16
            found.append(Folding(stage, lanes, turns, interval, pairing, lane * size + Area(-pairs, luts)))
    return found


def _counts(extent: int, most: int, may_be_uneven: bool) -> list[int]:
    """Of lanes, each the fewest for its number of steps."""
    return [n for n in sorted(tight_factors(extent)) if n <= most and (may_be_uneven or extent % n == 0)]


def _can_bank(index: tuple[Expr, ...], var: Symbol) -> bool:
    """Whether neighbouring values of `var` name one element, or neighbours along one dimension."""
    return [step_along(e, var) for e in index if var in symbols_in(e)] in ([], [1], [-1])


def _turns(stage: Stage, width: int, adder: int) -> Iterator[tuple[int, int]]:
    """`(turns, interval)` for a sum whose adder takes that many cycles."""
    if not adder or not stage.inner:
        yield 1, 1
        return
    yield 1, adder + 1
    # Sums that take turns also go through a RAM.
    round_trip, inside = adder + 4, 1
    for var in reversed(stage.space):
        steps = tiles(extent_of(var), width if var is stage.space[-1] else 1)
        for turns in (inside * factor for factor in divisors(steps)[1:]):
            yield turns, -(-round_trip // turns)
            if turns >= round_trip:
                return
        inside *= steps
