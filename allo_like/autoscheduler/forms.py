"""Other ways to cut a kernel into nests, and to join those. The balancer prices each."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from allo_like.analysis.effects import Effects
from allo_like.analysis.updates import update_operator
from allo_like.autoscheduler.arrays import Array, Arrays
from allo_like.autoscheduler.naming import handle_at, last_first, loops_of, place_of
from allo_like.autoscheduler.outline import Outline, precedence
from allo_like.autoscheduler.stages import Recurrence, Stage
from allo_like.errors import ScheduleError
from allo_like.hardware.operators import Costs
from allo_like.ir.expr import Var
from allo_like.ir.linear import Linear
from allo_like.ir.stmt import Call, Declare, Fill, For, Function, Stmt, Store
from allo_like.ir.symbols import Buffer, Lifetime, Stream, Symbol
from allo_like.ir.utils import MockBuffer
from allo_like.ir.visit import buffers_in, declared_in, loops_in, symbols_in
from allo_like.lowering.overlap import overlapped, stage_lags, stages_of
from allo_like.schedule.schedule import Schedule

Rewrite = Callable[[Schedule, Outline], None]
#: A wavefront is tried at these slopes.
_SLOPES = (1, 2, 3)


def forms(schedule: Schedule, costs: Costs) -> Iterator[tuple[Schedule, Outline]]:
    """The first has the nests as they are written."""

    def rewritten(base: tuple[Schedule, Outline], rewrite: Rewrite) -> tuple[Schedule, Outline]:
        changed = base[0].copy()
        rewrite(changed, base[1])
        return base if changed.design is base[0].design else (changed, Outline(changed.design, costs))

    written = rewritten((schedule, Outline(schedule.design, costs)), _fold_flat_arrays)
    seen = {written[0].loops_text}
    yield written
    apart = rewritten(written, _separate_nests)
    perfect = rewritten(apart, _perfect_nests)
    windowed = rewritten(apart, _slide_windows)
    for form in (
        apart,
        perfect,
        rewritten(apart, _fuse_neighbours),
        rewritten(apart, _run_side_by_side),
        rewritten(perfect, _run_side_by_side),
        rewritten(apart, _skew_wavefronts),
        rewritten(written, _overlap_iterations),
        windowed,
        rewritten(windowed, _stream_chain),
    ):
        if (text := form[0].loops_text) not in seen:
            seen.add(text)
            yield form


@contextmanager
def _attempt(schedule: Schedule) -> Iterator[None]:
    """Undoes all the steps inside if one is refused."""
    design, steps = schedule.design, schedule.steps
    try:
        yield
    except ScheduleError:
        schedule.design, schedule.steps = design, steps


def _fold_flat_arrays(schedule: Schedule, outline: Outline) -> None:
    """`A[i * N + j]` becomes `A[i, j]`, so that the lanes of each loop can have banks of their own."""
    uses: dict[Array, list[Linear]] = defaultdict(list)
    for reference in (reference for stage in outline.stages for reference in stage.body.references):
        for array in outline.arrays.behind(reference.buffer):
            if [dimension.fixed for dimension in array.dimensions] == [None] and not array.buffer.dynamic:
                uses[array] += [reference.subscripts[0] + offset for (offset,) in reference.offsets]
    for array, subscripts in uses.items():
        if array.handle and len(shape := _folded_shape(array.buffer.size, subscripts)) > 1:
            with suppress(ScheduleError):
                schedule.reshape(array.handle, shape, **{} if array.is_local else {"passed_flat": True})


def _folded_shape(size: int, subscripts: list[Linear]) -> tuple[int, ...]:
    """It has the rows that some subscript goes both down and along, and that none runs over the end of."""
    for row in sorted({abs(step) for subscript in subscripts for step in subscript.terms.values()} - {1}):
        parts = [(subscript // row, subscript % row) for subscript in subscripts]
        is_exact = all(isinstance(atom, Var) for pair in parts for form in pair for atom in form.terms)
        if size % row == 0 and is_exact and any(down.terms and along.terms for down, along in parts):
            return (*_folded_shape(size // row, [down for down, _ in parts]), row)
    return (size,)


def _plain_loops(schedule: Schedule, outline: Outline) -> Iterator[tuple[str, int]]:
    """The function and place of each loop that holds only nests that the search may change; last first."""
    for function in outline.design.functions.values():
        stages = [stage for stage in outline.stages if stage.function is function]
        changeable = {loop for stage in stages if stage.is_open for loop in stage.loops}
        for place, loop in reversed(list(enumerate(loops_in(function.body)))):
            inside = loops_in([loop])
            is_plain = all((x.unroll, x.units, x.spatial, x.dataflow) == (1, 1, False, False) for x in inside)
            if is_plain and all(x in changeable for x in inside if not loops_in(x.body)):
                yield function.name, place


def _cut(schedule: Schedule, outline: Outline, cuts: Callable[[For, list[Stmt]], list[int]]) -> None:
    for function, place in _plain_loops(schedule, outline):
        loop = loops_of(schedule, function)[place]
        if not any(isinstance(stmt, Declare) and stmt.buffer.shape for stmt in loop.body):
            for position in reversed(
                cuts(loop, [stmt for stmt in loop.body if not isinstance(stmt, Declare)])
            ):
                with suppress(ScheduleError):
                    schedule.fission(handle_at(schedule, function, place), position)


def _separate_nests(schedule: Schedule, outline: Outline) -> None:
    """One nest for each inner loop, and for each of two sums that run along different loops."""

    def cuts(loop: For, work: list[Stmt]) -> list[int]:
        scalars = {stmt.buffer for stmt in loop.body if isinstance(stmt, Declare)}
        clean = [
            n for n in range(len(work)) if not scalars & {*buffers_in(work[:n])} & {*buffers_in(work[n:])}
        ]
        nests = [n for n, stmt in enumerate(work) if isinstance(stmt, For)]
        sums = {
            n: set(symbols_in(*stmt.index))
            for n, stmt in enumerate(work)
            if isinstance(stmt, Store) and update_operator(stmt) and not nests
        }
        pairs = [
            *itertools.pairwise(nests),
            *((a, b) for a, b in itertools.pairwise(sums) if sums[a] != sums[b]),
        ]
        return [next((n for n in clean if a < n <= b), b) for a, b in pairs]

    _cut(schedule, outline, cuts)


def _perfect_nests(schedule: Schedule, outline: Outline) -> None:
    """What stands before or after an inner loop gets a nest of its own, and so its own number of lanes."""

    def cuts(_: For, work: list[Stmt]) -> list[int]:
        return [n for n in range(1, len(work)) if isinstance(work[n - 1], For) or isinstance(work[n], For)]

    _cut(schedule, outline, cuts)


def _element_loops(stage: Stage, recurrences: Iterable[Recurrence]) -> int:
    """How many outer loops choose the element of one of these sums, while all the others add to it."""
    for recurrence in recurrences:
        free = [loop for loop in stage.loops if loop.var not in recurrence.carriers]
        if recurrence.in_place and free == stage.loops[: len(free)]:
            return len(free)
    return 0


def _as_beginning(first: Stage, sums: Stage, arrays: Arrays) -> int:
    """The loops that two nests would share, if the first only gives the second's sums their first values."""
    written = {array for buffer in first.body.written for array in arrays.behind(buffer)}
    loops = _element_loops(sums, (r for r in sums.recurrences if written & {*arrays.behind(r.buffer)}))
    return loops if not first.recurrences and loops == len(first.loops) else 0


def _as_ending(first: Stage, last: Stage, arrays: Arrays) -> int:
    """The loops that two nests would share, if the second only finishes the elements of the first."""
    written = {array for buffer in first.body.written for array in arrays.behind(buffer)}
    reads = [reference for reference in last.body.references if written & {*arrays.behind(reference.buffer)}]
    loops = _element_loops(first, first.recurrences) if first.recurrences else len(first.loops)
    is_pointwise = reads and not last.recurrences and all(len(read.offsets) == 1 for read in reads)
    return loops if is_pointwise and loops == len(last.loops) else 0


def _fuse_neighbours(schedule: Schedule, outline: Outline) -> None:
    """Moves nests into the next, also across calls, where that makes whole loops of the two into one."""

    def count(each: Schedule) -> int:
        return sum(len(loops_in(function.body)) for function in each.design.functions.values())

    for shared_loops in (_as_beginning, _as_ending):
        for pair in itertools.pairwise(outline.series.parts):
            stages = [x for x in pair if isinstance(x, Stage) and x.is_open and len(x.visits) == 1]
            if len(stages) == 2 and (shared := shared_loops(stages[0], stages[1], outline.arrays)):
                trial, loops = schedule.copy(), (stages[0].loops[0], stages[1].loops[shared - 1])
                places = [(x.function.name, place_of(x, loop)) for x, loop in zip(stages, loops, strict=True)]
                with suppress(ScheduleError):
                    trial.compute_at(*(handle_at(trial, *place) for place in places))
                if count(trial) == count(schedule) - shared:
                    schedule.design, schedule.steps = trial.design, trial.steps
                    _fuse_neighbours(schedule, Outline(schedule.design, outline.costs))
                    return


def _skew_wavefronts(schedule: Schedule, outline: Outline) -> None:
    """Where both inner loops carry dependences, their diagonals may carry none."""
    for stage in last_first(outline.stages):
        if len(stage.loops) < 2 or not stage.is_wavefront:
            continue
        name, place = stage.function.name, place_of(stage, stage.loops[-2])
        for slope in _SLOPES:
            trial = schedule.copy()
            with suppress(ScheduleError):
                trial.skew(handle_at(trial, name, place), handle_at(trial, name, place + 1), slope)
                trial.reorder(handle_at(trial, name, place + 1), handle_at(trial, name, place))
                diagonal = loops_of(trial, name)[place + 1]
                function = trial.design.functions[name]
                if not Stage(trial.design, function, (diagonal,), outline.costs, repeats=True).recurrences:
                    schedule.design, schedule.steps = trial.design, trial.steps
                    break


def _overlap_iterations(schedule: Schedule, outline: Outline) -> None:
    """The stages of a loop work on successive iterations, if only the loop's own arrays join them."""
    for function, place in reversed(list(_plain_loops(schedule, outline))):
        loop = loops_of(schedule, function)[place]
        own = [stmt.buffer for stmt in loop.body if isinstance(stmt, Declare)]
        uses = [buffer for stage in stages_of(loop.body) for buffer in buffers_in(stage)]
        shared = {b for b in uses if uses.count(b) > 1 and b.lifetime is not Lifetime.CONSTANT}
        if shared and all(buffer in own and buffer.shape for buffer in shared):
            with _attempt(schedule):
                schedule.dataflow(handle_at(schedule, function, place))
                loop = loops_of(schedule, function)[place]
                lags = stage_lags(schedule.design, loop)
                if not any(lags):
                    raise ScheduleError("no stage would run ahead")
                overlapped(schedule.design, loop, lags)


def _windows(stage: Stage) -> dict[Buffer, list[Symbol]]:
    """The arrays that the nest reads through a window, and the loops that it slides along."""
    found: dict[Buffer, list[Symbol]] = {}
    for reference in stage.body.references:
        if reference.buffer not in stage.body.written and reference.buffer.lifetime is not Lifetime.CONSTANT:
            dims = [(reference.strides(n), reference.spread(n)) for n in range(len(reference.subscripts))]
            moving = {
                var for strides, spread in dims if spread or stage.carriers & {*strides} for var in strides
            }
            if loops := [loop.var for loop in stage.band if loop.var in moving - stage.carriers]:
                found[reference.buffer] = loops
    return found


def _slide_windows(schedule: Schedule, outline: Outline) -> None:
    """Line buffers and a window of registers serve one point a cycle from one port."""
    for stage in last_first(outline.stages):
        name, windows = stage.function.name, _windows(stage)
        points = [loop for loop in stage.loops if loop.var not in stage.carriers]
        if not windows or points != stage.loops[: len(points)]:
            continue
        handles = {loop.var: handle_at(schedule, name, place_of(stage, loop)) for loop in points}
        with _attempt(schedule):
            for buffer, loops in windows.items():
                source = MockBuffer(name, buffer.name)
                for var in loops:
                    source = schedule.reuse_at(source, handles[var])
            schedule.pipeline(handles[points[-1].var])


def _work_of(function: Function) -> list[Stmt]:
    return [stmt for stmt in function.body if not isinstance(stmt, Declare | Fill)]


def _run_side_by_side(schedule: Schedule, outline: Outline) -> None:
    """Nests and calls that do not wait for each other run at once, each on its own port of an input."""
    effects = Effects(schedule.design)
    for function in schedule.design.functions.values() if all(x.is_open for x in outline.stages) else ():
        work = _work_of(function)
        is_several = len(work) > 1 and all(isinstance(stmt, For | Call) for stmt in work)
        order = precedence(function.body, effects) if is_several and not function.dataflow else None
        if order and any(len(earlier) < number for number, earlier in enumerate(order.after)):
            schedule.dataflow(function.name)
            return


def _stream_chain(schedule: Schedule, outline: Outline) -> None:
    """If each nest feeds only the next, element by element, FIFOs of two items replace the arrays."""
    top = schedule.design.top
    nests = [stmt for stmt in top.body if isinstance(stmt, For)]
    if top.dataflow or len(nests) != len(_work_of(top)):
        return
    uses = [{buffer for buffer in buffers_in([nest]) if buffer.shape} for nest in nests]
    links = [earlier & later for earlier, later in itertools.pairwise(uses)]
    shared = {buffer for one, other in itertools.combinations(uses, 2) for buffer in one & other}
    if any(len(link) != 1 for link in links) or len(shared) != len(links):
        return

    def arrays() -> int:
        return sum(
            b.size for b in declared_in(schedule.design.top.body) if b.shape and not isinstance(b, Stream)
        )

    with _attempt(schedule):
        expected = arrays() - sum(buffer.size for buffer in shared)
        for (buffer,), nest in zip(links, nests[1:], strict=True):
            schedule.to(MockBuffer(top.name, buffer.name), nest.label, depth=2)
        if arrays() > expected:
            raise ScheduleError("a stage would keep a copy, and so start late")
