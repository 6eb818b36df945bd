"""Plans a process: which nests become one pipeline, and the sequences, loops and branches around them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from allo_like.analysis.effects import Effects, early_exit
from allo_like.analysis.points import TYPICAL_TRIPS, typical_trips
from allo_like.analysis.trips import is_settled
from allo_like.ir.build import bare, cast, conjuncts, counter, exact, guarded
from allo_like.ir.expr import Const, Expr, Load, Operation, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.ports import is_endless
from allo_like.ir.scalars import holding
from allo_like.ir.sizes import uses_sizes
from allo_like.ir.stmt import Block, Call, Design, For, Function, If, Stmt, Store, View, While
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import declared_in, expressions, is_straight, loaded_by, named_buffers, walk
from hls_backends.rtl.planning.endless import other_forms
from hls_backends.rtl.planning.frames import Await, FirstWait, first_wait
from hls_backends.rtl.planning.regions import Level, Region, RegionMaker, continuing
from hls_backends.rtl.planning.sliding import with_windows
from hls_backends.rtl.scheduling.graph import Kind
from hls_backends.rtl.scheduling.timing import Context

#: A constant, a symbol, or a scalar's register.
Operand = Expr


@dataclass(frozen=True)
class Branch:
    #: An operand, or comparisons of operands.
    flag: Expr
    then: Steps
    otherwise: Steps = ()
    #: What the flag was computed from, unless that is a loop's exit test.
    condition: Expr | None = None


@dataclass(frozen=True)
class Repeat:
    """Runs its body at least once: until `var` has reached `last`, and while `flag` is set."""

    source: For | While
    body: Steps
    var: Symbol | None = None
    first: int = 0
    last: Operand | None = None
    flag: Operand | None = None


Step = Region | Branch | Repeat | Call | Await
Steps = tuple[Step, ...]


def cycles(steps: Steps, of_callee: dict[str, float] | None = None) -> float:
    """An estimate, with no stalls."""
    total = 0.0
    for step in steps:
        match step:
            case Region():
                total += step.cycles
            case Branch():
                total += 1 + max(cycles(step.then, of_callee), cycles(step.otherwise, of_callee))
            case Repeat():
                total += typical_trips(step.source) * cycles(step.body, of_callee)
            case Call():
                total += (of_callee or {}).get(step.callee, TYPICAL_TRIPS)
            case Await():
                total += 1
    return total


def _is_immediate(condition: Expr) -> bool:
    """Whether a branch can make the test itself: comparisons of symbols, joined by `and`."""
    tests = conjuncts(condition)
    return len(tests) <= 2 and all(
        isinstance(test, Operation)
        and test.op in COMPARISONS
        and all(isinstance(x, Const | Var) and x.is_integer for x in test.args)
        for test in tests
    )


def _readers(block: Sequence[Stmt]) -> Counter[Buffer]:
    return Counter(
        buffer
        for stmt in walk(block)
        for buffer in (
            *loaded_by(*expressions(stmt)),
            *(named_buffers(stmt) if isinstance(stmt, Call) else ()),
        )
    )


class Planner:
    def __init__(self, design: Design, function: Function, context: Context) -> None:
        self._context, self._effects = context, Effects(design)
        self._readers = _readers(function.body)
        self._locals = {buffer for buffer in declared_in(function.body) if buffer.lifetime is Lifetime.LOCAL}
        self._visible = {*function.signature, *declared_in(function.body)} - self._locals
        self.notes: list[str] = []
        self._body = function.body
        self.steps = self._frame(function.body)

    def _wait_for_frame(self, block: Block) -> FirstWait | None:
        return first_wait(block, self._effects) if self._context.sizes_change and uses_sizes(block) else None

    def _awaited(self, wait: FirstWait, at: Stmt) -> Steps:
        if wait.condition.lo:
            return (wait.step,)
        test: list[Stmt] = []
        flag = self._operand(wait.condition, "awaits", at, test)
        return (*self._straight(test), Branch(flag, (wait.step,), (), wait.condition))

    def _frame(self, block: Block) -> Steps:
        """A run of a process, which may be started again for each frame."""
        steps, wait = self._block(block), self._wait_for_frame(block)
        return (*self._awaited(wait, block[0]), *steps) if wait and not wait.is_implied_by(steps) else steps

    def _maker(self, block: Sequence[Stmt]) -> RegionMaker:
        inside = _readers(block)

        def outlives(buffer: Buffer) -> bool:
            return buffer in self._visible or self._readers[buffer] > inside[buffer]

        return RegionMaker(self._context, self._effects, outlives)

    def _block(self, block: Block) -> Steps:
        steps: list[Step] = []
        pending: list[Stmt] = []
        for stmt in block:
            if is_straight(stmt):
                pending.append(stmt)
                continue
            planned = self._statement(stmt, pending)
            steps += [*self._straight(pending), *planned]
            pending = []
        return (*steps, *self._straight(pending))

    def _straight(self, block: Sequence[Stmt]) -> Steps:
        # A scalar that is declared here may be read after the next loop, which `outlives` knows.
        region = self._maker(block).straight(tuple(block))
        return (region,) if region else ()

    def _operand(self, value: Expr, name: str, at: Stmt, before: list[Stmt], fresh: bool = False) -> Operand:
        """Something that control can test directly. If `value` is not, `before` gains a store of it."""
        value = bare(value)
        if isinstance(value, Const | Var) and not fresh:
            return value
        dtype = holding(value.lo, value.hi)
        held = Buffer(name, dtype, (), at.span)
        self._visible.add(held)
        # The read moves into the block before, where it must not look like that block's own.
        self._readers.update(loaded_by(value))
        before.append(Store(held, (), cast(value, dtype), span=at.span))
        return Load(held)

    def _statement(self, stmt: Stmt, before: list[Stmt]) -> Steps:
        if isinstance(stmt, If):
            flag = (
                stmt.condition
                if _is_immediate(stmt.condition)
                else self._operand(stmt.condition, "taken", stmt, before)
            )
            arm = self._frame if stmt in self._body else self._block
            return (Branch(flag, arm(stmt.then), arm(stmt.otherwise), stmt.condition),)
        if isinstance(stmt, Call):
            return (replace(stmt, args=tuple(self._argument(arg, stmt, before) for arg in stmt.args)),)
        assert isinstance(stmt, For | While)
        if whole := self._whole_nest(stmt):
            return (whole,)
        if isinstance(stmt, While) and is_endless(stmt):
            step, setup = self._endless(stmt)
        else:
            step, setup, _ = self._loop(stmt)
        before += setup
        return step

    def _endless(self, loop: While) -> tuple[Steps, list[Stmt]]:
        plain, setup, _ = self._loop(loop)
        other = self._without_gaps(loop, plain)
        wait = self._wait_for_frame(loop.body)
        # A turn of straight code that may do without an item is a step of a frame, and not a whole one.
        wait = None if wait and not wait.condition.lo and is_straight(*loop.body) else wait
        # A state machine does the start of a turn with the end of the one before.
        if other and (not wait or (wait.is_implied_by(other[0]) and not wait.follows_sizes)):
            return other
        if not wait or wait.is_implied_by(plain[:1]):
            return plain, setup
        return self._repeat(loop, None, (*self._awaited(wait, loop), *self._block(loop.body)))

    def _without_gaps(self, loop: While, plain: Steps) -> tuple[Steps, list[Stmt]] | None:
        """Another plan for an endless loop, if it takes a step in every cycle and the plain one does not."""
        if len(plain) == 1 and isinstance(plain[0], Region) and plain[0].table.ii == 1:
            return None
        for setup, other in other_forms(loop, self._effects):
            self._visible.update(self._effects.writes(setup))
            region = self._maker([loop]).pipeline([Level(other)], 1)
            if region.table.ii == 1:
                return (region,), list(setup)
        return None

    def _whole_nest(self, loop: For | While) -> Region | None:
        """A perfect nest as one pipeline, if that leaves nothing to gain by trying the other plans."""
        loops = [loop]
        while (
            isinstance(loop, For)
            and not loop.pipeline
            and len(loop.body) == 1
            and isinstance(loop.body[0], For)
        ):
            loops.append(loop := loop.body[0])
        if len(loops) < 2 or not isinstance(loop, For) or not is_straight(*loop.body):
            return None
        ii = loop.pipeline.ii if loop.pipeline else 1
        settled = all(isinstance(x, For) and is_settled(linear(x.stop)) for x in loops)
        if not ii or not settled or early_exit(loop, self._effects) or with_windows(loop, self._effects):
            return None
        region = self._maker(loops[:1]).pipeline([Level(x) for x in loops], ii)
        return region if region.table.ii == ii else None

    def _argument(self, arg: Expr | View, call: Call, before: list[Stmt]) -> Expr | View:
        return arg if isinstance(arg, View) else self._operand(arg, "argument", call, before)

    def _loop(self, loop: For | While) -> tuple[Steps, list[Stmt], list[Level] | None]:
        """The steps, the statements to run before them, and the nest if it is one pipeline."""
        requested = loop.pipeline.ii if isinstance(loop, For) and loop.pipeline else None
        if is_straight(*loop.body) and requested != 0:
            return self._innermost(loop, requested or 1)
        if requested:
            self.notes.append(
                f"{loop.span}: this loop is not pipelined, since what is inside it cannot be unrolled"
            )
        going = None if is_endless(loop) else continuing(loop, self._effects)
        inner = [stmt for stmt in loop.body if not is_straight(stmt)]
        if going is not None or requested == 0 or len(inner) != 1 or not isinstance(inner[0], For):
            return *self._repeat(loop, going, None), None
        position = loop.body.index(inner[0])
        level = Level(loop, loop.body[:position], loop.body[position + 1 :])
        steps, setup, levels = self._loop(inner[0])
        body = (*self._straight([*level.before, *setup]), *steps, *self._straight(level.after))
        nested = self._repeat(loop, None, body)
        if levels and self._can_flatten(loop, levels):
            assert isinstance(steps[0], Region)
            flat, levels = self._flat([level, *levels], steps[0])
            if flat.cycles <= cycles(nested[0]):
                return (flat,), [], levels
        return *nested, None

    def _flat(self, levels: list[Level], inner: Region) -> tuple[Region, list[Level]]:
        maker, innermost = self._maker([levels[0].loop]), levels[-1].loop
        flat = maker.pipeline(levels, inner.requested_ii)
        assert isinstance(innermost, For)
        waits = [edge.distance for edge in flat.table.limiting_edges if edge.source.kind is Kind.STORE]
        shortest = -(-flat.table.ii * max(waits, default=0) // inner.table.ii)
        if flat.table.ii > inner.table.ii and innermost.stop.lo < innermost.start.lo + shortest:
            # A row that comes back to an element too soon waits, and not every iteration of every row.
            levels_padded = [*levels[:-1], Level(_padded(innermost, shortest))]
            padded = maker.pipeline(levels_padded, inner.requested_ii)
            if padded.cycles < flat.cycles:
                return padded, levels_padded
        return flat, levels

    def _can_flatten(self, loop: For | While, levels: list[Level]) -> bool:
        changing = self._effects.writes([loop])
        return all(
            isinstance(level.loop, For)
            and changing.isdisjoint(loaded_by(level.loop.stop))
            and not early_exit(level.loop, self._effects)
            for level in levels
        )

    def _innermost(self, loop: For | While, ii: int) -> tuple[Steps, list[Stmt], list[Level]]:
        maker = self._maker([loop])
        region = maker.pipeline([Level(loop)], ii)
        counted = isinstance(loop, For) and not early_exit(loop, self._effects) and _is_wasteful(region)
        if counted and isinstance(loop, For) and (sliding := with_windows(loop, self._effects)):
            other = maker.pipeline([Level(sliding)], ii)
            # At one II the window still saves the crossbar between the banks, for a few cycles.
            if other.cycles < region.cycles * (1 if region.table.ii > ii else 1.05):
                return (other,), [], [Level(sliding)]
        return (region,), [], [Level(loop)]

    def _repeat(self, loop: For | While, going: Expr | None, body: Steps | None) -> tuple[Steps, list[Stmt]]:
        flag = None
        if going is not None:
            test: list[Stmt] = []
            flag = self._operand(going, "going", loop, test, fresh=True)
            work = loop.body[0].then if isinstance(loop, For) and isinstance(loop.body[0], If) else loop.body
            body = (*self._straight(test), Branch(flag, self._block(work)))
        body = self._block(loop.body) if body is None else body
        setup: list[Stmt] = []
        if isinstance(loop, While) or not body:
            return (Repeat(loop, body, flag=flag),) if body else (), setup
        last = self._operand(exact(Op.SUB, loop.stop, 1), f"{loop.var.name}_last", loop, setup)
        steps: Steps = (Repeat(loop, body, loop.var, loop.start.lo, last, flag),)
        if loop.stop.lo <= loop.start.lo:
            runs = exact(Op.LT, loop.start, loop.stop)
            steps = (Branch(self._operand(runs, "entered", loop, setup), steps, (), runs),)
        return steps, setup


def _padded(loop: For, shortest: int) -> For:
    """The loop, with idle iterations at its end where it has fewer than `shortest`."""
    stop = bare(exact(Op.MAX, loop.stop, loop.start.lo + shortest))
    var = counter(loop.var.name, loop.start, stop, loop.var.span)
    body = guarded(exact(Op.LT, Var(var), loop.stop), substituted(loop.body, {loop.var: Var(var)}), loop.span)
    return replace(loop, var=var, stop=stop, body=body)


def _is_wasteful(region: Region) -> bool:
    """Whether the loop waits for ports, or chooses among banks at run time."""
    problem = region.table.problem
    chooses = any(
        not isinstance(node.inputs[0], Const) for nodes in problem.accesses.values() for node in nodes
    )
    return region.table.ii > region.requested_ii or chooses or len(problem.graph.effects) > 64
