"""`Live` and `Status` parameters as what Vitis HLS makes AXI-Lite registers of: `volatile` scalars.

The tool's slave has no copy that a commit could fill, and takes a long value a word at a time. So a live
register has one more word, a count that the host makes even before it writes the value, and odd afterwards.
The kernel reads all the words in one cycle, and takes the value if the count is odd and new.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from allo_like.ir.build import all_of, cast, exact, from_word, negation, select, to_word
from allo_like.ir.expr import Expr, Load
from allo_like.ir.interface import words_for
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, integer
from allo_like.ir.stmt import Block, Call, Declare, Design, Function, Get, Put, Stmt, Store, View, While
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import named_buffers, reachable, transform, walk

_COUNT = integer(32, False)


def lower_registers(design: Design) -> tuple[Design, frozenset[Buffer]]:
    """Also returns the scalars that have taken the registers' places, in every function."""
    functions = reachable(design)
    scalars = {register: _scalar(register) for function in functions for register in _registers(function)}
    if not scalars:
        return design, frozenset()
    lowering = _Lowering(design, scalars)
    return design.with_functions(*map(lowering.function, functions)), frozenset(scalars.values())


def _registers(function: Function) -> list[Buffer]:
    return [param for param in function.params if isinstance(param, Stream) and param.register]


def _is_live(buffer: Buffer) -> bool:
    return isinstance(buffer, Stream) and buffer.register == "live"


def _scalar(register: Buffer) -> Buffer:
    bits = 32 * (words_for(register.dtype.bits) + 1) if _is_live(register) else register.dtype.bits
    return Buffer(register.name, integer(bits, False), (), register.span)


class _Lowering:
    def __init__(self, design: Design, scalars: Mapping[Buffer, Buffer]) -> None:
        self._design, self._scalars = design, scalars
        #: For each live register: the count of the value that the kernel took last.
        self._seen = {r: Buffer(f"{r.name}_seen", _COUNT, (), r.span) for r in scalars if _is_live(r)}
        #: Those whose function is only a part of the kernel, so that its caller has to keep the count.
        self._borrowed: set[Buffer] = set()
        for function in reversed(reachable(design)):
            for register in filter(_is_live, _registers(function)):
                users = [stmt for stmt in walk(function.body) if register in named_buffers(stmt)]
                if len(users) > 1 or register in self._borrowed:
                    passed = (pair for stmt in users for pair in self._passed(stmt).items())
                    self._borrowed.update(param for param, given in passed if given is register)

    def _passed(self, stmt: Stmt) -> dict[Buffer, Buffer]:
        """If it is a call: the caller's register for each of the callee's."""
        views = self._design.functions[stmt.callee].views(stmt) if isinstance(stmt, Call) else {}
        return {param: view.buffer for param, view in views.items() if param in self._scalars}

    def function(self, function: Function) -> Function:
        body, registers = transform(function.body, self._statement), _registers(function)
        used = {buffer for stmt in walk(body) for buffer in named_buffers(stmt)}
        borrowed = [self._seen[register] for register in registers if register in self._borrowed]
        own = [seen for r in registers if (seen := self._seen.get(r)) in used and seen not in borrowed]
        params = (self._scalars.get(p, p) if isinstance(p, Buffer) else p for p in function.params)
        declarations = (Declare(seen, span=seen.span) for seen in own if seen)
        return replace(function, params=(*borrowed, *params), body=(*declarations, *body))

    def _statement(self, stmt: Stmt) -> Stmt | Block:
        if isinstance(stmt, Get) and stmt.stream.register:
            return self._take(stmt)
        if isinstance(stmt, Put) and stmt.stream.register:
            scalar = self._scalars[stmt.stream]
            return Store(scalar, (), to_word(stmt.value, scalar.dtype), span=stmt.span)
        if not (isinstance(stmt, Call) and (passed := self._passed(stmt))):
            return stmt
        lent = (View.of(self._seen[given]) for param, given in passed.items() if param in self._borrowed)
        views = {View.of(given): View.of(self._scalars[given]) for given in passed.values()}
        args = (views.get(arg, arg) if isinstance(arg, View) else arg for arg in stmt.args)
        return replace(stmt, args=(*lent, *args))

    def _take(self, get: Get) -> Block:
        """The wait for the first value, or a swap."""
        span, scalar, seen = get.span, self._scalars[get.stream], self._seen[get.stream]
        words = replace(scalar, name=f"{scalar.name}_words")
        # The count is a variable of its own, since C++ would widen all the words to test it.
        count = replace(seen, name=f"{scalar.name}_count")
        last_word = cast(exact(Op.SHR, Load(words), words.dtype.bits - 32), _COUNT)
        read = (Store(words, (), Load(scalar), span=span), Store(count, (), last_word, span=span))
        is_whole = exact(Op.NE, exact(Op.AND, Load(count), 1), 0)
        taken: Expr = Load(count)
        if get.moved:
            is_new = all_of([is_whole, exact(Op.NE, taken, Load(seen))])
            decide: Stmt = Store(get.moved, (), cast(is_new, BOOL), span=span)
            taken = select(Load(get.moved), taken, Load(seen))
        else:
            decide = While(negation(is_whole), tuple(map(replace, read)), span=span)
        return (
            Declare(words, span=span),
            Declare(count, span=span),
            *read,
            decide,
            Store(seen, (), taken, span=span),
            Store(get.target, (), from_word(Load(words), get.target.dtype), span=span),
        )
