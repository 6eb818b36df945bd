"""A stage records TVM's calls on one operation. `replay` turns each into a primitive of `allo.Schedule`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from allo_like.errors import AlloError, ScheduleError, Span
from allo_like.frontend.conversions import typed
from allo_like.frontend.values import describe
from allo_like.schedule.handles import whole_number
from allo_like.te.expr import IterVar, Size, number
from allo_like.te.position import caller, checked_name
from allo_like.te.tensor import ComputeOp, Operation


@dataclass(frozen=True, eq=False)
class Request:
    """A call of the primitive of this name, on some axes of a stage or else on its tensors."""

    primitive: str
    axes: tuple[IterVar, ...]
    span: Span
    args: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    #: The axes that take the place of `axes`.
    results: tuple[IterVar, ...] = ()


@dataclass(frozen=True, eq=False)
class Place:
    """Where a stage is computed: in a loop of another, or with no `host` inside its readers' expressions."""

    span: Span
    host: tuple[Stage, IterVar] | None = None


@dataclass(frozen=True)
class ThreadAxis:
    name: str


def thread_axis(dom: object = None, tag: str = "", name: str = "") -> ThreadAxis:
    """Names a set of compute units, for `bind`. There is one for each iteration, so `dom` changes nothing."""
    return ThreadAxis(checked_name(name or tag or dom, caller()))


@contextmanager
def blamed_on(span: Span) -> Iterator[None]:
    """Shows the user's call first in any error."""
    try:
        yield
    except AlloError as error:
        error.spans = tuple(dict.fromkeys((span, *error.spans)))
        raise


def _new_axis(name: str, extent: Size, like: IterVar, span: Span) -> IterVar:
    return IterVar(name, typed(0, span), typed(number(extent, span), span), span, like.reduces)


class Stage:
    def __init__(self, op: Operation) -> None:
        #: What the stage computes now. A cache or an `rfactor` replaces it.
        self.op: Any = op
        #: The stage's loops, outermost first.
        self.leaf_iter_vars = [*op.axis, *op.reduce_axis] if isinstance(op, ComputeOp) else []
        #: Splits, fusions and reorders, in order.
        self.reshaping: list[Request] = []
        #: What is asked of the final loops and tensors.
        self.directives: list[Request] = []
        self.place: Place | None = None
        #: An `rfactor` has changed the order of its terms.
        self.factored = False

    def __repr__(self) -> str:
        return f"Stage({self.op.name}: {', '.join(axis.name for axis in self.leaf_iter_vars)})"

    def computation(self, span: Span) -> ComputeOp:
        if not isinstance(self.op, ComputeOp):
            remedy = "schedule a copy of it, made with `s.cache_read`"
            raise ScheduleError(
                f"{self.op.name} is a placeholder, which is not computed", span, remedy=remedy
            )
        return self.op

    def depths(self, axes: Sequence[object], span: Span) -> list[int]:
        """Where the axes stand among the loops."""
        self.computation(span)
        depths = {id(leaf): depth for depth, leaf in enumerate(self.leaf_iter_vars)}
        for axis in axes:
            if id(axis) not in depths:
                users = [r for r in self.reshaping if r.results and any(a is axis for a in r.axes)]
                what = f"the axis {axis.name}" if isinstance(axis, IterVar) else describe(axis)
                raise ScheduleError(
                    f"{what} is not a loop of {self.op.name}"
                    + "".join(f" after its {r.primitive}" for r in users),
                    [span, *(request.span for request in users)],
                    remedy=f"its loops are: {', '.join(leaf.name for leaf in self.leaf_iter_vars) or 'none'}",
                )
        if len(set(axes)) < len(axes):
            raise ScheduleError("one axis is given twice", span)
        return [depths[id(axis)] for axis in axes]

    def require_undirected(self, axes: Sequence[IterVar], span: Span) -> None:
        for request in self.directives:
            if not set(axes).isdisjoint(request.axes):
                cause = f"this would remove {request.axes[0].name}, and with it its {request.primitive}"
                raise ScheduleError(cause, (span, request.span), remedy="swap the two calls")

    def _replace(self, request: Request) -> None:
        self.require_undirected(request.axes, request.span)
        first = self.depths(request.axes, request.span)[0]
        self.leaf_iter_vars[first : first + len(request.axes)] = request.results
        self.reshaping.append(request)

    def split(
        self, parent: IterVar, factor: int | None = None, nparts: int | None = None
    ) -> tuple[IterVar, IterVar]:
        """Tiles of `factor` iterations, or `nparts` tiles. Returns the outer axis and the inner."""
        span = caller()
        self.depths([parent], span)
        if (factor is None) == (nparts is None):
            raise ScheduleError("split takes either a factor or nparts", span)
        option = "factor" if nparts is None else "nparts"
        with blamed_on(span):
            count = whole_number(factor if nparts is None else nparts, f"the {option} of a split", 1)
        extents = [(parent.dom.extent + (count - 1)) // count, count][:: 1 if nparts is None else -1]
        outer = _new_axis(f"{parent.name}.outer", extents[0], parent, span)
        inner = _new_axis(f"{parent.name}.inner", extents[1], parent, span)
        self._replace(Request("split", (parent,), span, options={option: count}, results=(outer, inner)))
        return outer, inner

    def fuse(self, *axes: IterVar) -> IterVar:
        span = caller()
        depths = self.depths(axes, span)
        if not depths or depths != list(range(depths[0], depths[-1] + 1)):
            remedy = f"the loops are: {', '.join(leaf.name for leaf in self.leaf_iter_vars)}"
            raise ScheduleError("fuse takes consecutive loops, outermost first", span, remedy=remedy)
        if len({axis.reduces for axis in axes}) > 1:
            raise ScheduleError("cannot fuse a reduction axis with one that is not", span)
        if len(axes) == 1:
            return axes[0]
        extent: Size = 1
        for axis in axes:
            extent *= axis.dom.extent
        fused = _new_axis("_".join([*(axis.name for axis in axes), "fused"]), extent, axes[0], span)
        self._replace(Request("fuse", axes, span, results=(fused,)))
        return fused

    def reorder(self, *axes: IterVar) -> None:
        """The loops refill the positions that they occupied, in this order."""
        span = caller()
        for depth, axis in zip(sorted(self.depths(axes, span)), axes, strict=True):
            self.leaf_iter_vars[depth] = axis
        if axes:
            self.reshaping.append(Request("reorder", axes, span))

    def tile(
        self, x_parent: IterVar, y_parent: IterVar, x_factor: int, y_factor: int
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        """Returns `x.outer`, `y.outer`, `x.inner` and `y.inner`, which is their order."""
        before = list(self.leaf_iter_vars), list(self.reshaping)
        try:
            (xo, xi), (yo, yi) = self.split(x_parent, x_factor), self.split(y_parent, y_factor)
        except AlloError:
            self.leaf_iter_vars, self.reshaping = before
            raise
        self.reorder(xo, yo, xi, yi)
        return xo, yo, xi, yi

    def _direct(self, primitive: str, axes: tuple[IterVar, ...], *args: object) -> None:
        span = caller()
        self.depths(axes, span)
        self.directives.append(Request(primitive, axes, span, args))

    def unroll(self, var: IterVar, factor: int = 0) -> None:
        self._direct("unroll", (var,), factor)

    def vectorize(self, var: IterVar) -> None:
        self._direct("vectorize", (var,))

    def parallel(self, var: IterVar, units: int | None = None) -> None:
        self._direct("parallel", (var,), *([] if units is None else [units]))

    def pipeline(self, var: IterVar, initiation_interval: int = 1) -> None:
        self._direct("pipeline", (var,), initiation_interval)

    def bind(self, ivar: IterVar, thread_ivar: ThreadAxis) -> None:
        """Gives each iteration a compute unit of its own."""
        if not isinstance(thread_ivar, ThreadAxis):
            cause = f"bind takes a thread axis, not {describe(thread_ivar)}"
            raise ScheduleError(cause, caller(), remedy='write `te.thread_axis("blockIdx.x")`')
        self._direct("bind", (ivar,), thread_ivar.name)

    def pragma(self, var: IterVar, pragma_type: str, pragma_value: object = None) -> None:
        self._direct("pragma", (var,), pragma_type, *([] if pragma_value is None else [pragma_value]))

    def tensorize(self, var: IterVar, tensor_intrin: object) -> None:
        """Replaces the loops from `var` inwards by an intrinsic."""
        self._direct("tensorize", (var,), tensor_intrin)

    def set_scope(self, scope: object) -> None:
        """Keeps the stage's tensors in this kind of memory, in place of any that was set before."""
        self._direct("set_scope", (), scope)
        self.directives[:-1] = [r for r in self.directives[:-1] if r.primitive != "set_scope"]

    def double_buffer(self) -> None:
        self._direct("double_buffer", ())

    def compute_at(self, parent: Stage, scope: IterVar) -> None:
        """Each iteration of the parent's loop computes the box of elements that it reads."""
        span = caller()
        self.computation(span)
        if not isinstance(parent, Stage) or parent is self:
            remedy = "write `s[B].compute_at(s[C], axis)`"
            raise ScheduleError("compute_at takes another stage, and an axis of it", span, remedy=remedy)
        parent.depths([scope], span)
        self.place = Place(span, (parent, scope))

    def compute_inline(self) -> None:
        """Readers evaluate the body where they would read an element."""
        span = caller()
        if not isinstance(self.computation(span).body, tuple):
            cause = f"cannot inline {self.op.name}: it is a reduction"
            raise ScheduleError(cause, span, remedy="use compute_at")
        self.place = Place(span)

    def compute_root(self) -> None:
        """The stage is a band of its own, as it was at first."""
        self.computation(caller())
        self.place = None
