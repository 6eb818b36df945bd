"""`unify`: one accelerator that runs either of two kernels, with hardware in common where they agree."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from allo_like.customize import customize
from allo_like.errors import ScheduleError
from allo_like.ir.build import bare, exact, guarded, loop_nest, select, with_operands
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.printer import expr_text, signature_text
from allo_like.ir.scalars import BOOL, Int
from allo_like.ir.stmt import Block, Call, Declare, Design, Fill, For, Function, If, Stmt, Store, View
from allo_like.ir.substitute import Substitution, binding, inline_calls
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.verify import verify
from allo_like.ir.visit import expressions, named_buffers, pruned, transform
from allo_like.schedule.handles import whole_number
from allo_like.schedule.module_text import ModuleText


def unify(f1: Callable[..., Any] | str, f2: Callable[..., Any] | str, loop_num: int) -> ModuleText:
    """The module of `<f1>_<f2>_unified`, whose last parameter is `inst: int8[loop_num]`.

    For each entry in turn it runs `f1` if that is 0, and else `f2`.
    """
    count = whole_number(loop_num, "loop_num", 1)
    first, second = customize(f1).design, customize(f2).design
    ours, theirs = first.top, second.top
    if signature_text(ours) != signature_text(theirs):
        raise ScheduleError(
            f"cannot unify {ours.name} and {theirs.name}: their signatures differ",
            (ours.span, theirs.span),
            witness=f"{signature_text(ours)} and {signature_text(theirs)}",
            remedy="give both the same types and shapes, in the same order",
        )
    name, span = f"{ours.name}_{theirs.name}_unified", ours.span
    functions = {name: ours}
    bodies = [_flattened(design, functions) for design in (first, second)]
    program = Buffer(unused_name("inst", (p.name for p in ours.signature)), Int(8), (count,), span)
    is_first = Buffer(f"is_{ours.name}", BOOL, (), span)
    renaming = binding(theirs, tuple(View.of(p) if isinstance(p, Buffer) else Var(p) for p in ours.signature))

    def step(index: tuple[Expr, ...]) -> Block:
        decode = Store(is_first, (), exact(Op.EQ, Load(program, index, span=span), 0), span=span)
        return (Declare(is_first, span=span), decode, *_Merger(Load(is_first), renaming).block(*bodies))

    body = loop_nest(["step"], [count], step, span, "S_step")
    functions[name] = Function(name, (*ours.params, program), ours.results, body, span)
    design = verify(pruned(Design(functions, name)), after="unify")
    return ModuleText(design, design)


def _flattened(design: Design, functions: dict[str, Function]) -> Block:
    """The top function's body. The external functions that it still calls join `functions`."""
    names: dict[str, str] = {}

    def renamed(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Call):
            return stmt
        if stmt.callee not in names:
            name = names[stmt.callee] = unused_name(stmt.callee, functions)
            functions[name] = replace(design.functions[stmt.callee], name=name)
        return replace(stmt, callee=names[stmt.callee])

    return transform(inline_calls(design, design.top.body), renamed)


def _outline(stmt: Stmt) -> object:
    """Statements are worth pairing if these agree. Names play no part."""
    if isinstance(stmt, Declare):
        return stmt.buffer.dtype, stmt.buffer.shape, stmt.buffer.lifetime, stmt.buffer.data
    if isinstance(stmt, For):
        return tuple(re.sub(r"[^\W\d][\w.]*", "", expr_text(bound)) for bound in expressions(stmt))
    return type(stmt), *((buffer.dtype, buffer.shape) for buffer in named_buffers(stmt))


class _Merger:
    """Any pairing is right, since one kernel runs at a time and each keeps the order of its statements."""

    def __init__(self, is_first: Expr, renaming: Substitution) -> None:
        self._is_first = is_first
        #: Sends the second kernel's symbols to the first's.
        self._renaming = renaming

    def block(self, ours: Block, theirs: Block) -> Block:
        aligned = SequenceMatcher(None, [*map(_outline, ours)], [*map(_outline, theirs)], autojunk=False)
        merged: list[Stmt] = []
        for kind, a, a_end, b, b_end in aligned.get_opcodes():
            if kind != "equal":
                merged += self._apart(ours[a:a_end], theirs[b:b_end])
                continue
            for first, second in zip(ours[a:a_end], theirs[b:b_end], strict=True):
                shared = self._shared(first, second)
                merged += [shared] if shared else self._apart((first,), (second,))
        return tuple(merged)

    def _apart(self, ours: Block, theirs: Block) -> Iterator[Stmt]:
        theirs = self._renaming.block(theirs)
        # Later statements may use these arrays, so they cannot be declared inside a branch.
        yield from (stmt for stmt in (*ours, *theirs) if isinstance(stmt, Declare))
        then, otherwise = (tuple(s for s in block if not isinstance(s, Declare)) for block in (ours, theirs))
        yield from (
            guarded(self._is_first, then, (*ours, *theirs)[0].span, otherwise) if ours or theirs else ()
        )

    def _shared(self, first: Stmt, second: Stmt) -> Stmt | None:
        renaming = self._renaming
        if isinstance(first, Declare) and isinstance(second, Declare):
            if first.buffer.lifetime is Lifetime.STATEFUL or first.buffer.memory != second.buffer.memory:
                return None
            renaming.views[second.buffer] = View.of(first.buffer)
            return first
        agree = [_tidied(e) for e in expressions(first)] == [
            _tidied(renaming.expr(e)) for e in expressions(second)
        ]
        if isinstance(first, For) and isinstance(second, For) and agree:
            renaming.values[second.var] = Var(first.var)
            return replace(
                first,
                body=self.block(first.body, second.body),
                reduction=first.reduction and second.reduction,
            )
        if isinstance(first, If) and isinstance(second, If) and agree:
            then, otherwise = (
                self.block(first.then, second.then),
                self.block(first.otherwise, second.otherwise),
            )
            return replace(first, then=then, otherwise=otherwise)
        if isinstance(first, Store) and isinstance(second, Store):
            (other,) = renaming.block((second,))
            assert isinstance(other, Store)
            (own,) = Substitution().block((first,))
            assert isinstance(own, Store)
            if (own.buffer, own.index) == (other.buffer, other.index):
                return replace(own, value=self._either(own.value, other.value))
        if isinstance(first, Fill) and isinstance(second, Fill):
            (other,) = renaming.block((second,))
            if isinstance(other, Fill) and first.target == other.target:
                return replace(first, value=self._either(first.value, other.value))
        return None

    def _either(self, ours: Expr, theirs: Expr) -> Expr:
        """An operator that both apply is applied once, to whichever's operands."""
        if ours == theirs:
            return ours
        if _same_operator(ours, theirs):
            return with_operands(
                ours, [self._either(*pair) for pair in zip(ours.operands, theirs.operands, strict=True)]
            )
        return select(self._is_first, ours, theirs)


def _tidied(expr: Expr) -> Expr:
    return bare(Substitution().expr(expr))


def _same_operator(a: Expr, b: Expr) -> bool:
    if [e.dtype for e in (a, *a.operands)] != [e.dtype for e in (b, *b.operands)]:
        return False
    if isinstance(a, Cast) and isinstance(b, Cast):
        return (a.rounding, a.overflow) == (b.rounding, b.overflow)
    # A shift or a division by a constant is far cheaper than by a choice of two.
    by_constant = any(isinstance(e.operands[-1], Const) for e in (a, b) if e.operands) and a.is_integer
    is_cheap = by_constant and a.operands[-1:] != b.operands[-1:]
    return isinstance(a, Operation) and isinstance(b, Operation) and a.op is b.op and not is_cheap
