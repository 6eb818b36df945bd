"""Carries out what the stages recorded, with the primitives of `allo.Schedule`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from allo_like.errors import ScheduleError
from allo_like.ir import expr as ir
from allo_like.ir.scalars import Float
from allo_like.ir.symbols import Buffer
from allo_like.ir.utils import MockBuffer
from allo_like.ir.verify import verify
from allo_like.ir.visit import symbols_in
from allo_like.schedule.handles import Cursor, LoopHandle, find_loops
from allo_like.schedule.schedule import Schedule
from allo_like.te.expr import IterVar
from allo_like.te.hoisting import hoist_first_values
from allo_like.te.lowering import Lowering
from allo_like.te.rewrites import inlined
from allo_like.te.signature import Signature, Sizes
from allo_like.te.stage import Request, Stage, blamed_on
from allo_like.te.tensor import ComputeOp, Operation

#: These need to know how long their loops are.
_COUNTING = ("fuse", "unroll", "vectorize", "bind", "tensorize")


def replay(
    signature: Signature, sizes: Sizes, written: Sequence[Operation], stages: Sequence[Stage]
) -> Schedule:
    """The schedule's `original` is the graph as it was `written`, which `allo.cosim` compares with."""
    ops = _without_inlined(signature, stages)
    lowering = Lowering(signature, sizes, written)
    schedule = Schedule(lowering.design)
    if list(ops.values()) != [op for op in written if isinstance(op, ComputeOp)]:
        lowering = Lowering(signature, sizes, list(ops.values()))
        rounds = any(s.factored and isinstance(s.op.output(0).buffer.dtype, Float) for s in stages)
        schedule.design = replace(lowering.design, reassociated=rounds)
    _Replay(schedule, signature, sizes, lowering, ops).run()
    return schedule


def _without_inlined(signature: Signature, stages: Sequence[Stage]) -> dict[Stage, ComputeOp]:
    ops: dict[Stage, ComputeOp] = {}
    producers: dict[Buffer, tuple[ComputeOp, ir.Expr]] = {}
    for stage in (stage for stage in stages if isinstance(stage.op, ComputeOp)):
        op, place = inlined(stage.op, producers) if producers else stage.op, stage.place
        if place and any(tensor in signature.args for tensor in op.outputs):
            cause = f"{op.name} is an argument, so all of it has to be computed at the root"
            raise ScheduleError(cause, place.span, remedy="schedule a copy of it, made with `s.cache_write`")
        if place is None or place.host:
            ops[stage] = op
            continue
        for request in (*stage.reshaping, *stage.directives):
            # A cache always has a scope, and inlining it is TVM's way of dropping it.
            if request.primitive != "set_scope":
                cause = f"{op.name} is inlined, so there is nothing for this {request.primitive} to act on"
                raise ScheduleError(cause, (request.span, place.span), remedy="remove one of the two calls")
        assert isinstance(op.body, tuple)
        producers.update({t.buffer: (op, value) for t, value in zip(op.outputs, op.body, strict=True)})
    return ops


class _Replay:
    def __init__(
        self,
        schedule: Schedule,
        signature: Signature,
        sizes: Sizes,
        lowering: Lowering,
        ops: dict[Stage, ComputeOp],
    ) -> None:
        self.schedule, self.signature = schedule, signature
        self.open_sizes = {lowering.symbols[size]: size for size in signature.open(sizes)}
        self.bands = {stage: lowering.bands[op] for stage, op in ops.items()}
        self.handles: dict[Stage, dict[IterVar, LoopHandle]] = {}

    def run(self) -> None:
        # Readers first: the footprint of a stage follows from their final loops.
        for stage in reversed(self.bands):
            self.place(stage)
            for request in stage.reshaping:
                self.call(stage, request)
        # Memories are chosen before lanes bank them, and hoisted loops inherit their directives.
        self.direct("set_scope")
        self.direct("unroll", "vectorize", "parallel", "pipeline")
        for stage in self.bands:
            self.hoist(stage)
        self.direct("pragma", "tensorize")
        self.direct("double_buffer")
        self.direct("bind")

    def direct(self, *primitives: str) -> None:
        for stage in self.bands:
            for request in stage.directives:
                if request.primitive in primitives:
                    self.call(stage, request)

    def hoist(self, stage: Stage) -> None:
        axis = next((axis for axis in stage.leaf_iter_vars if axis.reduces), None)
        if axis is not None and not stage.op.body.varying_axes():
            design = hoist_first_values(self.bands[stage], self.cursor(self.handles[stage][axis]))
            self.schedule.design = verify(design, after="hoisting first values")

    def place(self, stage: Stage) -> None:
        band, top = self.bands[stage], self.signature.name
        root, names = band.name, {name: name for name in band.loops.values()}
        if stage.place and stage.place.host:
            from allo_like.te.attach import attach

            host, axis = stage.place.host
            with blamed_on(stage.place.span):
                if host not in self.handles:
                    reason = "is inlined, or is not a later stage of this schedule"
                    raise ScheduleError(f"cannot compute {band.name} in {host.op.name}, which {reason}")
                host.depths([axis], stage.place.span)
                handle = self.handles[host][axis]
                design, names = attach(band, self.cursor(handle))
            self.schedule.design, root = verify(design, after="compute_at"), handle.band
        self.handles[stage] = {axis: LoopHandle(top, root, names[name]) for axis, name in band.loops.items()}

    def call(self, stage: Stage, request: Request) -> None:
        primitive, handles = getattr(self.schedule, request.primitive), self.handles[stage]
        with blamed_on(request.span):
            loops = [handles[axis] for axis in request.axes]
            self.require_sizes(request, loops)
            if not request.axes:
                for target in self.bands[stage].targets:
                    primitive(MockBuffer(self.signature.name, target.name), *request.args)
                return
            made = primitive(*loops, *request.args, **request.options)
        if request.results:
            handles.update(zip(request.results, made if isinstance(made, tuple) else (made,), strict=True))

    def cursor(self, handle: LoopHandle) -> Cursor:
        return find_loops(self.schedule.design, [(handle.func, handle.band, handle.name)])[0]

    def require_sizes(self, request: Request, loops: Sequence[LoopHandle]) -> None:
        """Only text can have open sizes, and only where no primitive needs the length of their loops."""
        if self.open_sizes and (request.primitive in _COUNTING or "nparts" in request.options):
            counted = [self.cursor(loop).loop for loop in loops[request.primitive == "fuse" :]]
            needed = symbols_in(*(end for loop in counted for end in (loop.start, loop.stop)))
            self.signature.require_bound(
                [self.open_sizes[symbol] for symbol in needed if symbol in self.open_sizes],
                f"which this {request.primitive} needs",
            )
