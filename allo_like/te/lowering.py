"""Operations to the loop IR: one band for each, named after it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from allo_like.analysis.bounds import check_bounds
from allo_like.errors import KernelError, Span
from allo_like.frontend.conversions import convert
from allo_like.frontend.values import checked_shape
from allo_like.ir import build
from allo_like.ir import expr as ir
from allo_like.ir.build import nested
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Declare, Design, For, Function, Stmt, Store, View, lengths
from allo_like.ir.substitute import Substitution, tidy
from allo_like.ir.symbols import Buffer, Parameter, Symbol
from allo_like.ir.verify import verify
from allo_like.ir.visit import transform
from allo_like.te.expr import IterVar, Var
from allo_like.te.reduction import Reduction
from allo_like.te.signature import Signature, Sizes
from allo_like.te.tensor import ComputeOp, Operation, Tensor

#: The range of a size that has no value, which only printing allows. Small sums of sizes then never wrap.
_ANY_SIZE = (1, 1 << 24)


@dataclass(frozen=True)
class Band:
    name: str
    #: The declarations of its local tensors, and its loops.
    block: Block
    targets: tuple[Buffer, ...]
    loops: dict[IterVar, str]
    span: Span


class Lowering:
    """The design of `ops`, which come in the order that they run, and the names that things have in it."""

    def __init__(self, signature: Signature, sizes: Sizes, ops: Sequence[Operation]) -> None:
        self.buffers: dict[Tensor, Buffer] = {}
        self.bands: dict[Operation, Band] = {}
        #: What each size and scalar argument has become.
        self.symbols: dict[Var, Symbol] = {}
        self._names = list(signature.args.values())
        self._sizes = sizes
        self._copy = Substitution()
        params = self._parameters(signature)
        body = tuple(stmt for op in ops if isinstance(op, ComputeOp) for stmt in self._stage(op))
        function = Function(signature.name, params, (), body, signature.span)
        self.design = verify(Design({function.name: function}, function.name), after="tensor expressions")
        check_bounds(self.design)

    def _parameters(self, signature: Signature) -> tuple[Parameter, ...]:
        symbols = self.symbols
        for variable in (*signature.sizes, *(arg for arg in signature.args if isinstance(arg, Var))):
            value, dtype, span = self._sizes.get(variable), variable.symbol.dtype, variable.span
            bounds = (value, value) if value is not None else None
            if value is None and variable in set(signature.sizes):
                bounds = _ANY_SIZE
            symbols[variable] = symbol = Symbol(
                signature.args.get(variable, variable.name), dtype, span, bounds
            )
            meaning = ir.Var(symbol, span=span) if value is None else convert(value, dtype, span)
            self._copy.values[variable.symbol] = meaning
        params = [
            symbols[arg] if isinstance(arg, Var) else self._buffer(arg, name)
            for arg, name in signature.args.items()
        ]
        in_scope = {*params, *(size for p in params for _, size in lengths(p))}
        return (*params, *(symbols[v] for v in signature.open(self._sizes) if symbols[v] not in in_scope))

    def _buffer(self, tensor: Tensor, name: str) -> Buffer:
        span = tensor.op.span
        extents = [self._index(extent) for extent in tensor.op.extents]
        try:
            checked_shape([extent for extent in extents if isinstance(extent, ir.Const)], span)
        except KernelError as error:
            error.witness = ", ".join(f"{size.name} = {value}" for size, value in self._sizes.items())
            raise
        dynamic = tuple((dim, e) for dim, e in enumerate(extents) if not isinstance(e, ir.Const))
        buffer = Buffer(name, tensor.buffer.dtype, tuple(e.hi for e in extents), span, dynamic=dynamic)
        self.buffers[tensor], self._copy.views[tensor.buffer] = buffer, View.of(buffer)
        return buffer

    def _fresh(self, hint: str) -> str:
        self._names.append(unused_name(hint, self._names))
        return self._names[-1]

    def _index(self, node: ir.Expr) -> ir.Expr:
        return tidy(self._copy.expr(node))

    def _stage(self, op: ComputeOp) -> Block:
        local = [self._buffer(t, self._fresh(t.name)) for t in op.outputs if t not in self.buffers]
        targets = tuple(self.buffers[tensor] for tensor in op.outputs)
        label = unused_name(
            op.name if targets[1:] else targets[0].name, (b.name for b in self.bands.values())
        )
        names: dict[IterVar, str] = {}
        for axis in (*op.axis, *op.reduce_axis):
            names[axis] = unused_name(axis.name, names.values())
        outer = [self._open(axis, names[axis], axis.start, axis.stop, op.span) for axis in op.axis]
        index = tuple(ir.Var(loop.var, span=op.span) for loop in outer)
        elements = [ir.Load(target, index, span=op.span) for target in targets]
        if isinstance(op.body, Reduction):
            ranges = zip(op.body.axes, op.body.ranges, strict=True)
            inner = [self._open(axis, names[axis], *ends, op.span) for axis, ends in ranges]
            body = self._reduction(op, op.body, inner, elements)
        else:
            body = _stores(elements, [self._copy.expr(value) for value in op.body], op.span)
        nest = [replace(s, label=label) if isinstance(s, For) else s for s in nested(outer, body)]
        self.bands[op] = Band(
            label, (*(Declare(b, span=op.span) for b in local), *nest), targets, names, op.span
        )
        return self.bands[op].block

    def _open(self, axis: IterVar, name: str, start: ir.Expr, stop: ir.Expr, span: Span) -> For:
        """A loop with no body yet. From here on, the axis means its counter."""
        start, stop = self._index(start), self._index(stop)
        counter = build.counter(name, start, stop, axis.span)
        self._copy.values[axis.symbol] = ir.Var(counter, span=axis.span)
        return For(counter, start, stop, (), reduction=axis.reduces, span=span)

    def _reduction(
        self, op: ComputeOp, reduction: Reduction, inner: Sequence[For], elements: Sequence[ir.Load]
    ) -> Block:
        span = reduction.span
        first = _stores(elements, [self._copy.expr(value) for value in reduction.first], op.span)
        self._copy.values.update({t.symbol: e for t, e in zip(reduction.totals, elements, strict=True)})
        updates = [self._copy.expr(update) for update in reduction.updates]
        # Every update reads the old totals, so all but the last wait in scalars.
        waiting = [
            ir.Load(Buffer(self._fresh(f"{element.buffer.name}_next"), element.dtype, (), span), span=span)
            for element in elements[:-1]
        ]
        step = (
            *(Declare(scalar.buffer, span=span) for scalar in waiting),
            *_stores([*waiting, elements[-1]], updates, span),
            *_stores(elements[:-1], waiting, span),
        )
        return (*first, *nested(inner, build.guarded(self._copy.expr(reduction.where), step, span)))


def _stores(elements: Sequence[ir.Load], values: Sequence[ir.Expr], span: Span) -> tuple[Stmt, ...]:
    return tuple(
        Store(e.buffer, e.index, value, span=span) for e, value in zip(elements, values, strict=True)
    )


def renamed(block: Block, names: dict[str, str]) -> Block:
    def rename(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For):
            return stmt
        var = replace(stmt.var, name=names[stmt.var.name])
        return replace(stmt, var=var, body=Substitution({stmt.var: ir.Var(var)}).block(stmt.body))

    return transform(block, rename)
