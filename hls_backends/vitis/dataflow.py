"""Whether Vitis can overlap the calls of a function: its rules for a canonical dataflow region.

C simulation runs the calls in order and so cannot tell. A region that breaks the rules is rejected by
synthesis or, worse, becomes hardware with another meaning.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from allo_like.ir.build import bare, is_op
from allo_like.ir.expr import Const, Expr, Load, Operation, Var
from allo_like.ir.interpreter import Interpreter
from allo_like.ir.linear import is_affine
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, Get, If, Put, Store, View
from allo_like.ir.symbols import Buffer, Lifetime, Partition, Stream, Symbol
from allo_like.ir.visit import blocks, declared_in, expressions, subexpressions, symbols_in
from hls_backends.vitis.unrolling import is_pipelined

#: One FIFO, or the part of an array that is a memory of its own: the buffer, and the subscripts that pick it.
Channel = tuple[Buffer, tuple[int, ...]]


@dataclass(frozen=True)
class _Access:
    buffer: Buffer
    #: `None` stands for a subscript that is not a constant once templates and unrolling are done.
    index: tuple[Expr | None, ...]
    writes: bool
    #: The unrolled loops' variables that the subscripts use, and the conditions known at compile time.
    unrolled: tuple[Symbol, ...]
    guards: tuple[tuple[Expr, bool], ...]


def _separate(buffer: Buffer, dim: int) -> bool:
    banking = buffer.banking_of(dim)
    return isinstance(buffer, Stream) or (banking is not None and banking.kind is Partition.Complete)


class Regions:
    def __init__(
        self, design: Design, constants: Mapping[str, list[Symbol]], bundles: Mapping[Buffer, frozenset[str]]
    ) -> None:
        """`constants` has each function's template parameters, and `bundles` each array's masters."""
        self._bundles = bundles
        self._design = design
        self._constants = constants
        self._interpreter = Interpreter(design)
        self._accesses: dict[str, list[_Access]] = {}

    def obstacle(self, region: Function) -> str | None:
        """Why the calls must run one after another, if they must."""
        calls = [stmt for stmt in region.body if isinstance(stmt, Call)]
        if not all(isinstance(stmt, Call | Declare) for stmt in region.body):
            return "it has statements other than calls"
        users: dict[Channel, dict[Call, set[bool]]] = defaultdict(lambda: defaultdict(set))
        for call in calls:
            if not all(map(is_plain, call.args)):
                return f"an argument of {call.instance or call.callee} is computed at run time"
            for view in (arg for arg in call.args if isinstance(arg, View)):
                if any(e is not None and not _separate(view.buffer, dim) for dim, e in enumerate(view.index)):
                    return f"{call.instance or call.callee} takes a part of one memory, {view.buffer.name}"
            for channel, writes in self._channels(call):
                users[channel][call].add(writes)
        local = {buffer for buffer in declared_in(region.body) if buffer.lifetime is Lifetime.LOCAL}
        found = (_conflict(buffer, buffer in local, uses) for (buffer, _), uses in users.items())
        return next(filter(None, found), None) or self._contended_master(users)

    def _contended_master(self, users: Mapping[Channel, Mapping[Call, set[bool]]]) -> str | None:
        """A master's read side serves one process, and so does its write side."""
        sides: dict[tuple[str, bool], set[Call]] = defaultdict(set)
        for (buffer, _), uses in users.items():
            for bundle, (call, kinds) in itertools.product(
                sorted(self._bundles.get(buffer, ())), uses.items()
            ):
                for writes in sorted(kinds):
                    sides[bundle, writes].add(call)
        for (bundle, writes), calls in sides.items():
            if len(calls) > 1:
                return f"several calls {'write' if writes else 'read'} through the master {bundle}"
        return None

    def _channels(self, call: Call) -> Iterator[tuple[Channel, bool]]:
        callee = self._design.functions[call.callee]
        bound, views = dict(zip(callee.signature, call.args, strict=True)), callee.views(call)
        values = {s: arg.raw for s in self._constants[callee.name] if isinstance(arg := bound[s], Const)}
        for arg in call.args:
            if isinstance(arg, Expr) and isinstance(load := bare(arg), Load):
                yield (load.buffer, ()), False
        for access in self._of(callee):
            view = views.get(access.buffer, View.of(access.buffer))
            index = view.narrowed(access.index).index
            dims = [dim for dim in range(len(view.buffer.shape)) if _separate(view.buffer, dim)]
            fixed = {dim: e for dim in dims if (e := index[dim]) is not None}
            tests, wanted = [test for test, _ in access.guards], tuple(holds for _, holds in access.guards)
            evaluate = self._interpreter.evaluator([*tests, *fixed.values()], [*values, *access.unrolled])
            for point in itertools.product(*(range(Var(s).lo, Var(s).hi + 1) for s in access.unrolled)):
                outcome = evaluate([*values.values(), *point])
                if outcome[: len(tests)] == wanted:
                    at = dict(zip(fixed, outcome[len(tests) :], strict=True))
                    picks = ([at[dim]] if dim in at else range(view.buffer.shape[dim]) for dim in dims)
                    yield from (((view.buffer, pick), access.writes) for pick in itertools.product(*picks))

    def _of(self, function: Function) -> list[_Access]:
        """What the function does to its parameters and to stateful buffers."""
        if function.name not in self._accesses:
            found = self._in(function.body, self._constants[function.name], (), (), pipelined=False)
            outside = (
                a for a in found if a.buffer in function.signature or a.buffer.lifetime is Lifetime.STATEFUL
            )
            self._accesses[function.name] = list(dict.fromkeys(outside))
        return self._accesses[function.name]

    def _in(
        self,
        block: Block,
        constants: list[Symbol],
        unrolled: tuple[Symbol, ...],
        guards: tuple[tuple[Expr, bool], ...],
        pipelined: bool,
    ) -> Iterator[_Access]:
        def known(expr: Expr) -> bool:
            return all(symbol in constants or symbol in unrolled for symbol in symbols_in(expr))

        def access(buffer: Buffer, index: tuple[Expr | None, ...], writes: bool) -> _Access:
            inner = [e and (e.operands[0] if is_op(e, Op.IN_BOUNDS) else e) for e in index]
            static = tuple(e if e and is_affine(e) and known(e) else None for e in inner)
            used = symbols_in(*filter(None, static), *(guard for guard, _ in guards))
            return _Access(buffer, static, writes, tuple(s for s in unrolled if s in used), guards)

        for stmt in block:
            loads = (e for e in subexpressions(expressions(stmt)) if isinstance(e, Load))
            yield from (access(load.buffer, load.index, False) for load in loads)
            match stmt:
                case Store():
                    yield access(stmt.buffer, stmt.index, True)
                case Put():
                    yield access(stmt.stream, stmt.index, True)
                case Get():
                    yield from (access(stmt.stream, stmt.index, False), access(stmt.target, (), True))
                case Call():
                    callee = self._design.functions[stmt.callee]
                    views = callee.views(stmt)
                    for inner in self._of(callee):
                        view = views.get(inner.buffer, View.of(inner.buffer))
                        yield access(view.buffer, view.index, inner.writes)
                case For():
                    whole = (
                        (stmt.unroll == 0 or pipelined)
                        and isinstance(stmt.start, Const)
                        and isinstance(stmt.stop, Const)
                    )
                    copies = (*unrolled, stmt.var) if whole and stmt.var.bounds else unrolled
                    inside = pipelined or is_pipelined(stmt)
                    yield from self._in(stmt.body, constants, copies, guards, inside)
                case If(condition=condition) if _is_affine_test(condition) and known(condition):
                    for arm, taken in ((stmt.then, True), (stmt.otherwise, False)):
                        yield from self._in(
                            arm, constants, unrolled, (*guards, (condition, taken)), pipelined
                        )
                case _:
                    for arm in blocks(stmt):
                        yield from self._in(arm, constants, unrolled, guards, pipelined)


def _is_affine_test(condition: Expr) -> bool:
    if is_op(condition, Op.SELECT) or is_op(condition, Op.NOT):
        return all(isinstance(e, Const) or _is_affine_test(e) for e in condition.operands)
    return (
        isinstance(condition, Operation)
        and all(map(is_affine, condition.args))
        and condition.op in COMPARISONS
    )


def is_plain(arg: Expr | View) -> bool:
    if isinstance(arg, View):
        return all(e is None or isinstance(e, Const) for e in arg.index)
    return not bare(arg).operands


def _conflict(buffer: Buffer, is_local: bool, uses: Mapping[Call, set[bool]]) -> str | None:
    """`uses` says, in the order of the calls, whether each reads (False) or writes (True) one channel."""
    name, kinds = buffer.name, list(uses.values())
    if isinstance(buffer, Stream):
        if kinds == [{True}, {False}] if is_local else kinds in ([{True}], [{False}]):
            return None
        return f"a FIFO of {name} does not have one writer and then one reader"
    if len(kinds) == 1 or not (is_local or any(True in kind for kind in kinds)):
        return None
    if not is_local:
        return f"several calls use one memory of {name}, and it is written"
    if len(kinds) > 2 or True not in kinds[0] or True in kinds[1]:
        return f"a memory of {name} does not have one writer and then one reader"
    return None
