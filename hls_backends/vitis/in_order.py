"""Makes a FIFO of an argument whose elements are used once each, in row-major order."""

from __future__ import annotations

from dataclasses import replace

from allo_like.ir.expr import Load
from allo_like.ir.linear import linear
from allo_like.ir.stmt import Block, Call, Declare, Design, Function, Get, If, Put, Store, View
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import buffers_in, expressions, loaded_by, replaced, walk, with_replacements
from hls_backends.vitis.patterns import position_of
from hls_backends.vitis.sharing import always_evaluated


def fifos_for(array: Buffer, lanes: int) -> Stream:
    """The elements go to the lanes in turn, so that an unrolled loop can take one from each in a cycle."""
    return Stream(array.name, array.dtype, (lanes,) * (lanes > 1), array.span)


def as_fifo(design: Design, function: Function, array: Buffer, lanes: int) -> Design | None:
    """The design with streams in the place of this parameter, or None if that could change a result."""
    stream = fifos_for(array, lanes)
    match [stmt for stmt in function.body if array in buffers_in([stmt])]:
        case [Call() as call]:
            changed = _in_callee(design, call, array, lanes)
            args = tuple(View.of(stream) if arg == View.of(array) else arg for arg in call.args)
            body: Block | None = replaced(function.body, {call: (replace(call, args=args),)})
        case _:
            changed, body = design, _with_fifo(design, function.body, array, stream)
    if changed is None or body is None:
        return None
    params = tuple(stream if param is array else param for param in function.params)
    results = tuple(stream if result is array else result for result in function.results)
    return changed.with_functions(replace(function, params=params, results=results, body=body))


def _in_callee(design: Design, call: Call, array: Buffer, lanes: int) -> Design | None:
    callee = design.functions[call.callee]
    stmts = (stmt for function in design.functions.values() for stmt in walk(function.body))
    if callee.external or sum(isinstance(stmt, Call) and stmt.callee == call.callee for stmt in stmts) > 1:
        return None
    if array in loaded_by(*expressions(call)):
        return None
    match [(param, view) for param, view in callee.views(call).items() if view.buffer is array]:
        case [(param, whole)] if whole == View.of(array) and param in callee.params:
            return as_fifo(design, callee, param, lanes)
    return None


def _with_fifo(design: Design, body: Block, array: Buffer, stream: Stream) -> Block | None:
    from allo_like.analysis.model import Model, dims, lex_less

    model = Model(design, body, through_calls=False)
    accesses = model.of_buffer(array)
    if len({(access.stmt, access.index, access.writes) for access in accesses}) != 1:
        return None
    access, rank = accesses[0], len(array.shape)
    stmt, touched = access.stmt, model.touched(access)
    if not (isinstance(stmt, Store | Put | If) and model.is_exact(access)):
        return None
    ascending = model.map(f"[{dims('s', rank)}] -> [{dims('t', rank)}] : {lex_less(range(rank))}")
    successions = model.earlier.apply_domain(touched).apply_range(touched)
    if not (touched.range().is_equal(model.elements(View.of(array))) and successions.is_subset(ascending)):
        return None
    index = View(array, access.index).element(())
    lane = tuple((linear(position_of(array, index)) % count).expr() for count in stream.shape)
    if access.writes:
        assert isinstance(stmt, Store)
        return replaced(body, {stmt: (Put(stream, lane, stmt.value, span=stmt.span),)})
    load = Load(array, index)
    if load not in always_evaluated(expressions(stmt), ()):
        return None
    item = Buffer(f"{array.name}_item", array.dtype, (), stmt.span)
    take = Declare(item, span=stmt.span), Get(stream, lane, item, span=stmt.span)
    return replaced(body, {stmt: (*take, with_replacements(stmt, {load: Load(item)}))})
