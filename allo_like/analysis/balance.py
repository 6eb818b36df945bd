"""Checks the FIFOs of each region: one writer, one reader, and as many gets as puts."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from allo_like.analysis.accesses import Access, Collector
from allo_like.analysis.effects import is_decided
from allo_like.analysis.kernels import KernelGroup, Point, groups_in
from allo_like.errors import KernelError, Span
from allo_like.ir.build import conjuncts
from allo_like.ir.deadlock import fifo_name
from allo_like.ir.interpreter import Interpreter
from allo_like.ir.stmt import Declare, Design, For, Function, Get, Put
from allo_like.ir.symbols import Buffer, Parameter, Stream, Symbol
from allo_like.ir.visit import symbols_in

#: The iterations that are visited to count one `put` or `get`. Past this, the count is left to the run.
_MOST_STEPS = 1 << 16


@dataclass
class _End:
    """All the puts, or all the gets, of one FIFO."""

    instance: str = ""
    spans: list[Span] = field(default_factory=list)
    #: None if it depends on data.
    count: int | None = 0


#: For each FIFO, its gets and its puts.
_Ends = dict[tuple[Buffer, Point], tuple[_End, _End]]


def check_streams(design: Design) -> None:
    for function in design.functions.values():
        ends: _Ends = defaultdict(lambda: (_End(), _End()))
        for group in groups_in(design, function):
            for access in Collector(design, group.body, through_calls=True).accesses:
                if isinstance(access.buffer, Stream) and access.buffer in _own_streams(function):
                    _record(ends, access, _Uses(group, access))
        for (stream, index), (gets, puts) in ends.items():
            # The other end of a parameter is in the caller.
            if isinstance(stream, Stream) and stream not in function.params:
                _check_counts(stream, index, puts, gets)


def _own_streams(function: Function) -> list[Parameter]:
    """Those of the regions that its kernels call are checked there."""
    return [*function.params, *(stmt.buffer for stmt in function.body if isinstance(stmt, Declare))]


def _record(ends: _Ends, access: Access, uses: _Uses) -> None:
    puts = isinstance(access.stmt, Put)
    for instance, index, count in uses:
        end = ends[access.buffer, index][puts]
        end.count = None if end.count is None or count is None else end.count + count
        if not uses.knows_fifo:
            continue
        if end.instance not in ("", instance):
            role = "write" if puts else "read"
            remedy = "a FIFO has one writer and one reader: give each instance its own"
            if isinstance(access.buffer, Stream) and access.buffer.register:
                remedy = "a register belongs to one instance: let that pass values on through streams"
            raise KernelError(
                f"both {end.instance} and {instance} {role} {fifo_name(access.buffer.name, index)}",
                [*end.spans, access.span],
                remedy=remedy,
            )
        end.instance = instance
        end.spans.append(access.span)


def _check_counts(stream: Stream, index: Point, puts: _End, gets: _End) -> None:
    if puts.count is None or gets.count is None or 0 <= puts.count - gets.count <= stream.depth:
        return
    name = fifo_name(stream.name, index)

    def told(end: _End, verb: str) -> str:
        if not end.instance:
            return f"nothing {verb}s any"
        return f"{end.instance} {verb}s {end.count} item{'s' * (end.count != 1)}"

    cause = f"the puts and gets of {name} do not match: {told(puts, 'put')}, and {told(gets, 'get')}"
    remedy = "the reader would wait for ever: give every get its put"
    if puts.count > gets.count:
        remedy = f"the writer would wait for ever: only {stream.depth}, the depth, may be left unread"
    raise KernelError(cause, [*puts.spans, *gets.spans], remedy=remedy)


class _TooLongError(Exception):
    pass


class _Uses:
    """The FIFOs that each instance reaches by one `put` or `get`, and how often."""

    def __init__(self, group: KernelGroup, access: Access) -> None:
        self._evaluator, self._shape = Interpreter(group.design).evaluator, access.buffer.shape
        self._instances, self._ids = group.instances, group.ids
        site = access.site
        self._loops: list[For] = []
        known = list(self._ids)
        for loop in site.loops:
            if isinstance(loop, For) and is_decided(loop.start, known) and is_decided(loop.stop, known):
                self._loops.append(loop)
                known.append(loop.var)
        tests = [test for condition in site.conditions for test in conjuncts(condition)]
        self._guards = [test for test in tests if is_decided(test, known)]
        self._index = [e if e and is_decided(e, known) else None for e in access.index]
        self.knows_fifo = None not in self._index
        all_known = len(self._loops) == len(site.loops) and len(self._guards) == len(tests)
        tries = isinstance(access.stmt, Put | Get) and access.stmt.moved
        self._exact = self.knows_fifo and all_known and not tries
        self._steps = 0

    def __iter__(self) -> Iterator[tuple[str, Point, int | None]]:
        try:
            return iter(list(self._each()))
        except _TooLongError:
            self._index = [e if e and is_decided(e, self._ids) else None for e in self._index]
            # Guards that are left out may be what keeps two instances apart.
            self._loops, self._guards, self._exact, self.knows_fifo = [], [], False, False
            return self._each()

    def _each(self) -> Iterator[tuple[str, Point, int | None]]:
        subscripts = [e for e in self._index if e]
        choosers = [loop.var for loop in self._loops if loop.var in symbols_in(*subscripts)]
        limits = [*self._guards, *(e for loop in self._loops for e in (loop.start, loop.stop))]
        deciding = [at for at, symbol in enumerate(self._ids) if symbol in symbols_in(*limits)]
        address = self._evaluator(subscripts, [*self._ids, *choosers])
        tallies: dict[Point, Counter[Point]] = {}
        for instance, point in self._instances.items():
            if (key := tuple(point[at] for at in deciding)) not in tallies:
                tallies[key] = self._tally(point, choosers, symbols_in(*limits))
            for choice, count in tallies[key].items():
                found = iter(address(point + choice))
                sides = [
                    (next(found),) if e else range(n) for e, n in zip(self._index, self._shape, strict=True)
                ]
                for index in itertools.product(*sides):
                    yield instance, index, count if self._exact else None

    def _tally(self, point: Point, choosers: Sequence[Symbol], limiting: Sequence[Symbol]) -> Counter[Point]:
        """How often the statement runs, for each value of the loops that choose a FIFO."""
        symbols = list(self._ids)
        # A loop whose variable decides nothing only multiplies the count.
        weighted = [(point, 1)]
        for loop in self._loops:
            bounds = self._evaluator([loop.start, loop.stop], symbols)
            trips = [(values, weight, range(*bounds(values))) for values, weight in weighted]
            if loop.var in choosers or loop.var in limiting:
                self._steps += sum(len(side) for _, _, side in trips)
                if self._steps > _MOST_STEPS:
                    raise _TooLongError
                symbols.append(loop.var)
                weighted = [((*values, n), weight) for values, weight, side in trips for n in side]
            else:
                weighted = [(values, weight * len(side)) for values, weight, side in trips if side]
        holds, places = self._evaluator(self._guards, symbols), list(map(symbols.index, choosers))
        tally: Counter[Point] = Counter()
        for values, weight in weighted:
            if all(holds(values)):
                tally[tuple(values[at] for at in places)] += weight
        return tally
