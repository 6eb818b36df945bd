"""Other ways to cut a kernel into nests, and to join those. The balancer prices each."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from allo_like.analysis.effects import Effects
from allo_like.analysis.updates import update_operator
from allo_like.autoscheduler.naming import handle_at, last_first, loops_of, place_of
from allo_like.autoscheduler.outline import Outline, shared_inputs
from allo_like.autoscheduler.stages import Stage
from allo_like.errors import ScheduleError
from allo_like.hardware.operators import Costs
from allo_like.ir.stmt import Declare, Fill, For, Stmt, Store
from allo_like.ir.symbols import Buffer, Lifetime, Stream, Symbol
from allo_like.ir.utils import MockBuffer
from allo_like.ir.visit import block_around, buffers_in, declared_in, loops_in, symbols_in
from allo_like.lowering.overlap import overlapped, stage_lags, stages_of
from allo_like.schedule.schedule import Schedule

Rewrite = Callable[[Schedule, Outline], None]
#: A wavefront is tried at these slopes.
_SLOPES = (1, 2, 3)


def forms(schedule: Schedule, costs: Costs) -> Iterator[tuple[Schedule, Outline]]:
    """The first is the kernel as it is written."""
    written = schedule, Outline(schedule.design, costs)
    seen = {schedule.loops_text}
    yield written

    def rewritten(base: tuple[Schedule, Outline], *rewrites: Rewrite) -> tuple[Schedule, Outline]:
        for rewrite in rewrites:
            changed = base[0].copy()
            rewrite(changed, base[1])
            base = base if changed.design is base[0].design else (changed, Outline(changed.design, costs))
        return base

    apart = rewritten(written, _separate_nests)
    windowed = rewritten(apart, _slide_windows)
    for form in (
        apart,
        rewritten(apart, _perfect_nests),
        rewritten(apart, _fuse_beginnings, _fuse_endings),
        rewritten(apart, _run_side_by_side),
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


def _neighbours(outline: Outline) -> Iterator[tuple[Stage, Stage]]:
    """Pairs of open nests with no work between them; last first."""
    for later, earlier in itertools.pairwise(
        sorted(last_first(outline.stages), key=lambda stage: stage.function.name)
    ):
        if later.function is earlier.function:
            block = block_around(later.function.body, later.loops[0])
            work = [stmt for stmt in block if not isinstance(stmt, Declare | Fill)]
            if (earlier.loops[0], later.loops[0]) in itertools.pairwise(work):
                yield earlier, later


def _element_loops(stage: Stage, buffers: list[Buffer]) -> int:
    """How many outer loops choose an element of one of these, while all the others sum into it."""
    for recurrence in stage.recurrences:
        free = [loop for loop in stage.loops if loop.var not in recurrence.carriers]
        if recurrence.buffer in buffers and recurrence.in_place and free == stage.loops[: len(free)]:
            return len(free)
    return 0


def _fuse(schedule: Schedule, outline: Outline, depth: Callable[[Stage, Stage], int]) -> None:
    """Moves a nest into the next where that makes `depth` loops of the two into one."""
    taken: set[Stage] = set()
    for earlier, later in _neighbours(outline):
        if later not in taken and (shared := depth(earlier, later)):
            name, trial = later.function.name, schedule.copy()
            places = place_of(earlier, earlier.loops[0]), place_of(later, later.loops[shared - 1])
            with suppress(ScheduleError):
                trial.compute_at(*(handle_at(trial, name, place) for place in places))
            if len(loops_of(trial, name)) == len(loops_of(schedule, name)) - shared:
                schedule.design, schedule.steps = trial.design, trial.steps
                taken.add(earlier)


def _fuse_beginnings(schedule: Schedule, outline: Outline) -> None:
    """A nest that only gives sums their first values moves into the nest of the sums."""

    def depth(first: Stage, sums: Stage) -> int:
        loops = _element_loops(sums, first.body.written)
        return loops if not first.recurrences and loops == len(first.loops) else 0

    _fuse(schedule, outline, depth)


def _fuse_endings(schedule: Schedule, outline: Outline) -> None:
    """A nest moves into one that only finishes its elements."""

    def depth(first: Stage, last: Stage) -> int:
        reads = [reference for reference in last.body.references if reference.buffer in first.body.written]
        loops = _element_loops(first, [r.buffer for r in reads]) if first.recurrences else len(first.loops)
        is_pointwise = reads and not last.recurrences and all(len(read.offsets) == 1 for read in reads)
        return loops if is_pointwise and loops == len(last.loops) else 0

    _fuse(schedule, outline, depth)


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
    carriers = {var for recurrence in stage.recurrences for var in recurrence.carriers}
    found: dict[Buffer, list[Symbol]] = {}
    for reference in stage.body.references:
        if reference.buffer not in stage.body.written and reference.buffer.lifetime is not Lifetime.CONSTANT:
            dims = [(reference.strides(n), reference.spread(n)) for n in range(len(reference.subscripts))]
            moving = {var for strides, spread in dims if spread or carriers & {*strides} for var in strides}
            if loops := [loop.var for loop in stage.band if loop.var in moving - carriers]:
                found[reference.buffer] = loops
    return found


def _slide_windows(schedule: Schedule, outline: Outline) -> None:
    """Line buffers and a window of registers serve one point a cycle from one port."""
    for stage in last_first(outline.stages):
        name, windows = stage.function.name, _windows(stage)
        carriers = {var for recurrence in stage.recurrences for var in recurrence.carriers}
        points = [loop for loop in stage.loops if loop.var not in carriers]
        if not windows or points != stage.loops[: len(points)]:
            continue
        handles = {loop.var: handle_at(schedule, name, place_of(stage, loop)) for loop in points}
        with _attempt(schedule):
            for buffer, loops in windows.items():
                source = MockBuffer(name, buffer.name)
                for var in loops:
                    source = schedule.reuse_at(source, handles[var])
            schedule.pipeline(handles[points[-1].var])


def _top_nests(schedule: Schedule) -> list[For]:
    """The nests of the top function, if it has several, in order, and nothing else to do."""
    top = schedule.design.top
    work = [stmt for stmt in top.body if not isinstance(stmt, Declare | Fill)]
    nests = [stmt for stmt in work if isinstance(stmt, For)]
    return nests if len(nests) == len(work) > 1 and not top.dataflow else []


def _run_side_by_side(schedule: Schedule, outline: Outline) -> None:
    """Nests that share only inputs run at once, each on its own port."""
    is_open = all(stage.is_open for stage in outline.stages)
    shared = shared_inputs(schedule.design.top.body, Effects(schedule.design))
    if is_open and _top_nests(schedule) and shared is not None:
        schedule.dataflow(schedule.top_func_name)


def _stream_chain(schedule: Schedule, outline: Outline) -> None:
    """If each nest feeds only the next, element by element, FIFOs of two items replace the arrays."""
    top, nests = schedule.design.top, _top_nests(schedule)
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
