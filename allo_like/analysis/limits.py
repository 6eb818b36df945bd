"""Refuses a design that is too large, from a count that costs far less than the work that it spares."""

from __future__ import annotations

import math
from typing import NamedTuple

from allo_like.analysis.trips import MOST_INSTANCES, most_trips
from allo_like.errors import KernelError
from allo_like.ir.expr import Const, Expr, Operation
from allo_like.ir.ops import DIVISIONS, Op
from allo_like.ir.scalars import Float, holding
from allo_like.ir.stmt import Block, Call, Design, For, Stmt, While
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import all_expressions, blocks, declared_in

DEEPEST_EXPRESSION = 300
#: These three count through calls.
DEEPEST_LOOPS = 48
DEEPEST_BLOCKS = 144
MOST_INLINED = 1 << 20
#: NumPy has no more.
MOST_DIMENSIONS = 64
#: In one array of streams.
MOST_FIFOS = 1 << 20
#: A pipeline's control has a bit for each cycle of its interval.
LONGEST_INTERVAL = 1 << 16
#: Each tile that `double_buffer` loads ahead is another copy of the array.
MOST_TILES_AHEAD = 1 << 10


def check_limits(design: Design) -> None:
    """The limits that hold for every target."""
    _Measure(design).of_function(design.top_name)
    for function in design.functions.values():
        _check_depth(function.body)
        for buffer in (*function.signature, *declared_in(function.body)):
            if isinstance(buffer, Buffer):
                check_buffer(buffer)


def check_instances(design: Design) -> None:
    """For the targets that make a process of each. A PE may hold a grid of its own."""
    _Measure(design, MOST_INSTANCES).of_function(design.top_name)


def check_arithmetic(design: Design, widest: int, target: str) -> None:
    """The code or the logic for a product or a quotient grows with the square of the width."""
    for function in design.functions.values():
        for expr in all_expressions(function.body):
            if isinstance(expr, Operation) and _partial_products(expr) > widest**2:
                a, b = map(_bits, expr.args)
                raise KernelError(
                    f"this multiplies or divides numbers of {a} and {b} bits: "
                    f"the limit on {target} is {widest} by {widest}",
                    expr.span,
                    remedy="work on one word at a time, in a loop",
                )


def _bits(value: Expr) -> int:
    return holding(value.lo, value.hi).bits


def _partial_products(node: Operation) -> int:
    if (node.op is not Op.MUL and node.op not in DIVISIONS) or isinstance(node.dtype, Float):
        return 0
    shifts = node.args if node.op is Op.MUL else node.args[1:]
    if any(isinstance(arg, Const) and arg.raw.bit_count() == 1 for arg in shifts):
        return 0
    return math.prod(map(_bits, node.args))


def check_buffer(buffer: Buffer) -> None:
    if len(buffer.shape) > MOST_DIMENSIONS:
        raise KernelError(
            f"{buffer.name} has {len(buffer.shape)} dimensions: the limit is {MOST_DIMENSIONS}",
            buffer.span,
            remedy="merge some of them",
        )
    if isinstance(buffer, Stream) and buffer.size > MOST_FIFOS:
        raise KernelError(
            f"{buffer.name} is {buffer.size} FIFOs: the limit is {MOST_FIFOS}",
            buffer.span,
            remedy="declare one for each link; `Stream[T[N], depth]` is one FIFO of arrays",
        )
    if buffer.ahead > MOST_TILES_AHEAD:
        cause = f"{buffer.name} is loaded {buffer.ahead} tiles ahead: the limit is {MOST_TILES_AHEAD}"
        raise KernelError(cause, buffer.span, remedy="give a smaller `preload`")


def _check_depth(body: Block) -> None:
    depths: dict[int, int] = {}
    for expr in all_expressions(body):
        depths[id(expr)] = 1 + max((depths[id(operand)] for operand in expr.operands), default=0)
        if depths[id(expr)] > DEEPEST_EXPRESSION:
            raise KernelError(
                f"this expression is more than {DEEPEST_EXPRESSION} operators deep",
                expr.span,
                remedy="name its parts, or write a long sum as a loop",
            )


class _Size(NamedTuple):
    """Of a block with its calls inlined."""

    statements: int = 0
    loops: int = 0
    blocks: int = 0
    #: Of the largest grid.
    instances: int = 1


class _Measure:
    def __init__(self, design: Design, most_instances: float = math.inf) -> None:
        self.design, self.most_instances = design, most_instances
        self.functions: dict[str, _Size] = {}

    def of_function(self, name: str) -> _Size:
        if name not in self.functions:
            self.functions[name] = self.of_block(self.design.functions[name].body)
        return self.functions[name]

    def of_block(self, block: Block) -> _Size:
        total = _Size()
        for stmt in block:
            if isinstance(stmt, Call):
                total = _joined(total, self.of_function(stmt.callee))
            for inner in blocks(stmt):
                size = self.of_block(inner)
                copies = most_trips(stmt) if isinstance(stmt, For) and stmt.spatial else 1
                loops = size.loops + isinstance(stmt, For | While)
                total = _joined(
                    total, _Size(size.statements, loops, size.blocks + 1, size.instances * copies)
                )
            total = _Size(total.statements + 1, *total[1:])
            self.check(total, stmt)
        return total

    def check(self, size: _Size, stmt: Stmt) -> None:
        if size.statements > MOST_INLINED:
            cause = f"with its calls inlined, the design has more than {MOST_INLINED} statements"
            raise KernelError(cause, stmt.span, remedy="put repeated calls in a loop")
        if isinstance(stmt, For) and stmt.pipeline and stmt.pipeline.ii > LONGEST_INTERVAL:
            cause = f"this loop asks for an interval of {stmt.pipeline.ii}: the limit is {LONGEST_INTERVAL}"
            raise KernelError(cause, stmt.span, remedy="give a shorter one")
        if size.loops > DEEPEST_LOOPS:
            cause = f"loops nest more than {DEEPEST_LOOPS} deep from here, with those in the functions called"
            raise KernelError(cause, stmt.span, remedy="merge some loops into one")
        if size.blocks > DEEPEST_BLOCKS:
            cause = (
                f"blocks nest more than {DEEPEST_BLOCKS} deep from here, with those in the functions called"
            )
            raise KernelError(cause, stmt.span, remedy="use a table for a long `elif`")
        if size.instances > self.most_instances:
            cause = f"with the grids inside it, this makes {size.instances} processing elements"
            raise KernelError(
                f"{cause}: the limit is {MOST_INSTANCES}", stmt.span, remedy="unfold fewer loops"
            )


def _joined(a: _Size, b: _Size) -> _Size:
    return _Size(a.statements + b.statements, *map(max, a[1:], b[1:]))
