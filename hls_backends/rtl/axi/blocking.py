"""The last resort for an array in the host's memory: each use waits until memory has answered."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from allo_like.ir.build import TRUE, all_of, guarded, is_op, negation, with_operands
from allo_like.ir.expr import Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL
from allo_like.ir.stmt import Block, Design, For, Get, Put, Stmt, Store
from allo_like.ir.substitute import is_inside
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import expressions, loaded_by, map_bodies, with_blocks, with_expressions
from hls_backends.rtl.axi.edits import scalar, stamp
from hls_backends.rtl.axi.groups import grid_around, ids_of, unchecked
from hls_backends.rtl.axi.ports import MemoryStream, Port, extents_of, lane_of, position, request
from hls_backends.rtl.axi.transfers import Transfers
from hls_backends.rtl.lowering.fences import fenced


def blocking(body: Block, array: Buffer, transfers: Transfers) -> Block:
    head: list[Stmt] = []
    token = scalar(f"{array.name}_order", BOOL, body[0], head)
    return (*head, *_Blocking(array, token, transfers).block(body, ()))


def fence_blocking(design: Design) -> Design:
    """This comes after unrolling, which would dissolve the fences."""

    def is_blocking(stream: Buffer) -> bool:
        return isinstance(stream, MemoryStream) and stream.blocking

    params = (param for function in design.functions.values() for param in function.params)
    if not any(is_blocking(param) for param in params if isinstance(param, Buffer)):
        return design
    return map_bodies(design, lambda function: fenced(function.body, is_blocking))


class _Blocking:
    def __init__(self, array: Buffer, token: Buffer, transfers: Transfers) -> None:
        self.array, self.token, self.transfers = array, token, transfers
        #: The token keeps other processes apart, but the kernels of a region need ports of their own.
        self.ports: dict[tuple[bool, Block], Port] = {}

    def block(self, block: Block, around: Block) -> Block:
        result: list[Stmt] = []
        for old in block:
            path, new = (*around, old), old
            if self.array in loaded_by(*expressions(old)):
                new = with_expressions(old, partial(self.fetched, guard=TRUE, path=path, into=result))
            if isinstance(new, Store) and new.buffer is self.array:
                self.exchange(new.index, [new.value], TRUE, path, result)
            else:
                result.append(with_blocks(new, partial(self.block, around=path)))
        return tuple(result)

    def fetched(self, expr: Expr, guard: Expr, path: Block, into: list[Stmt]) -> Expr:
        """The expression with each load of the array fetched, in order, and only where it is evaluated."""
        if self.array not in loaded_by(expr):
            return expr
        operands: list[Expr] = []
        for operand in expr.operands:
            reached = guard
            if operands and is_op(expr, Op.SELECT):
                reached = all_of([guard, operands[0] if len(operands) == 1 else negation(operands[0])])
            operands.append(self.fetched(operand, reached, path, into))
        if isinstance(expr, Load) and expr.buffer is self.array:
            return lane_of(self.exchange(operands, (), guard, path, into), 0, expr.dtype)
        return with_operands(expr, operands)

    def exchange(
        self, index: Sequence[Expr], values: Sequence[Expr], guard: Expr, path: Block, into: list[Stmt]
    ) -> Expr:
        """Reads the element, or writes the value. Returns the reply."""
        array, at, grid = self.array, path[-1], grid_around(path)
        owner = bool(values), tuple(stmt for stmt in path if isinstance(stmt, For) and stmt.spatial)
        if owner not in self.ports:
            self.ports[owner] = self.transfers.port(array, bool(values), grid)
        port = self.ports[owner]
        assert port.replies
        inside = is_inside(array, tuple(map(unchecked, index)))
        asked = request(array, position(index, extents_of(array)), [inside], values)
        reply = scalar(port.replies.name, port.replies.dtype, at, into, 0)
        steps = (
            stamp(self.token, at),
            Put(port.requests, ids_of(grid), asked, span=at.span),
            Get(port.replies, ids_of(grid), reply, span=at.span),
        )
        into += guarded(guard, steps, at.span)
        return Load(reply)
