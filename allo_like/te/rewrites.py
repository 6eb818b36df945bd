"""The calls that change what stages compute: caches, `rfactor` and inlining."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from allo_like.analysis.updates import update_operator
from allo_like.errors import ScheduleError, Span
from allo_like.frontend.conversions import typed
from allo_like.ir import build
from allo_like.ir import expr as ir
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Store, View
from allo_like.ir.substitute import Substitution
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import transform_expr
from allo_like.te.expr import Expr, IterVar
from allo_like.te.functions import condition
from allo_like.te.reduction import Reduction, operator_reducer
from allo_like.te.stage import Request, Stage, blamed_on
from allo_like.te.tensor import ComputeOp, Tensor, checked_extents


def _element(tensor: Tensor, axes: Sequence[IterVar], span: Span) -> ir.Load:
    return ir.Load(tensor.buffer, tuple(axis.node(span) for axis in axes), span=span)


def cache_read(tensor: Tensor, name: str, readers: Sequence[Stage], span: Span) -> ComputeOp:
    """Returns the copy, which the readers now read."""
    for reader in readers:
        if tensor not in set(reader.computation(span).input_tensors):
            remedy = f"it reads: {', '.join(t.name for t in reader.op.input_tensors) or 'nothing'}"
            raise ScheduleError(f"{reader.op.name} does not read {tensor.name}", span, remedy=remedy)
    axes = [IterVar(f"ax{dim}", typed(0, span), stop, span) for dim, stop in enumerate(tensor.op.extents)]
    copy = ComputeOp(name, axes, (_element(tensor, axes, span),), span)
    for reader in readers:
        reader.op = reader.op.mapped(Substitution(views={tensor.buffer: View.of(copy.output(0).buffer)}).expr)
    return copy


def cache_write(stage: Stage, name: str, span: Span) -> ComputeOp:
    """Returns the operation that does the stage's work, whose results the stage now copies."""
    op = stage.computation(span)
    for request in (*stage.reshaping, *stage.directives):
        if any(axis.reduces for axis in request.axes):
            cause = f"cache_write moves the reduction out of {op.name}, but that is already scheduled"
            raise ScheduleError(cause, (span, request.span), remedy="call cache_write first")
    work = ComputeOp(name, op.axis, op.body, op.span)
    stage.op = op.with_body(tuple(_element(tensor, op.axis, span) for tensor in work.outputs))
    stage.leaf_iter_vars = [axis for axis in stage.leaf_iter_vars if not axis.reduces]
    return work


def inlined(reader: ComputeOp, producers: Mapping[Buffer, tuple[ComputeOp, ir.Expr]]) -> ComputeOp:
    """`producers` gives the operation and the value of each tensor to inline."""

    def expand(node: ir.Expr) -> ir.Expr:
        if not (isinstance(node, ir.Load) and node.buffer in producers):
            return node
        op, value = producers[node.buffer]
        return Substitution({axis.symbol: at for axis, at in zip(op.axis, node.index, strict=True)}).expr(
            value
        )

    return reader.mapped(lambda root: transform_expr(root, expand))


def rfactor(stage: Stage, axis: IterVar, position: int, span: Span) -> ComputeOp:
    """Returns the operation of the partial results, which the stage now joins."""
    op = stage.computation(span)
    stage.depths([axis], span)
    if not axis.reduces or not isinstance(op.body, Reduction):
        raise ScheduleError(f"cannot rfactor {axis.name}: it is not a reduction axis", span)
    if not isinstance(position, int) or not -len(op.axis) - 1 <= position <= len(op.axis):
        raise ScheduleError(f"factor_axis is a dimension from 0 to {len(op.axis)}, not {position!r}", span)
    _require_rewritable(stage, op.body, span)
    reducer = operator_reducer(_commuting_operator(op, op.body, span))
    position %= len(op.axis) + 1
    with blamed_on(span):
        (extent,) = checked_extents([axis.dom.extent], span)
    lane, join = (IterVar(axis.name, typed(0, span), extent, span, reduces) for reduces in (False, True))

    reduction = op.body
    for request in stage.reshaping:
        reduction = _after(request, reduction)
    reduction = reduction.mapped(Substitution({axis.symbol: (lane + axis.dom.min).node(span)}).expr)
    others = tuple(leaf for leaf in stage.leaf_iter_vars if leaf.reduces and leaf is not axis)
    identity = reducer.reduction(reduction.totals[0], (), None, None, span).first
    body = replace(reduction, axes=others, ranges=tuple((a.start, a.stop) for a in others), first=identity)
    partials = ComputeOp(f"{op.name}_rf", (*op.axis[:position], lane, *op.axis[position:]), body, op.span)

    partial = _element(partials.output(0), (*op.axis[:position], join, *op.axis[position:]), span)
    stage.op = op.with_body(reducer.reduction(Expr(partial), (join,), None, Expr(op.body.first[0]), span))
    stage.leaf_iter_vars, stage.reshaping, stage.factored = [*op.axis, join], [], True
    return partials


def _require_rewritable(stage: Stage, reduction: Reduction, span: Span) -> None:
    for request in (*stage.reshaping, *stage.directives):
        if request.axes and not (request in stage.reshaping and all(a.reduces for a in request.axes)):
            cause = f"rfactor gives {stage.op.name} new loops, which would undo this {request.primitive}"
            remedy = "before rfactor, only split, fuse and reorder the reduction axes"
            raise ScheduleError(cause, (span, request.span), remedy=remedy)
    for axis in reduction.varying_axes():
        cause = f"cannot rfactor {stage.op.name}: the range of {axis.name} varies"
        raise ScheduleError(cause, (span, axis.span), remedy="give it a fixed range, and a `where`")


def _commuting_operator(op: ComputeOp, reduction: Reduction, span: Span) -> Op:
    """The same verdict as the primitives give, whatever the reducer claims."""
    total = Buffer(op.name, reduction.first[0].dtype, (), span)
    update = Substitution({reduction.totals[0].symbol: ir.Load(total)}).expr(reduction.updates[0])
    found = update_operator(Store(total, (), update, span=span)) if len(reduction.totals) == 1 else None
    if found is None:
        raise ScheduleError(
            f"cannot rfactor {op.name}: another order of its terms could give another result",
            (span, reduction.span),
            remedy="factor a single sum, or an integer product, minimum, maximum or bitwise reduction",
        )
    return found


def _after(request: Request, reduction: Reduction) -> Reduction:
    """The reduction's body in terms of the axes that a split or a fusion made."""
    span, offsets, inside = request.span, [], []
    if request.primitive == "split":
        outer, inner = request.results
        offsets = [outer * inner.dom.extent + inner]
        inside = [condition(offsets[0] < request.axes[0].dom.extent, span)]
    elif request.primitive == "fuse":
        rest: Expr = request.results[0]
        for axis in request.axes[:0:-1]:
            rest, offset = rest // axis.dom.extent, rest % axis.dom.extent
            offsets.insert(0, offset)
        offsets.insert(0, rest)
    values = {a.symbol: (x + a.dom.min).node(span) for a, x in zip(request.axes, offsets, strict=False)}
    reduction = reduction.mapped(Substitution(values).expr)
    return replace(reduction, where=build.all_of([*inside, reduction.where]))
