"""Each rule of the verifier can fail, and the nearest valid program passes."""

from dataclasses import replace
from functools import partial

import pytest

from allo_like.errors import InternalError, Span
from allo_like.ir import stmt
from allo_like.ir.build import as_expr, exact, operation
from allo_like.ir.expr import Apply, Const, Load, Operation, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, INDEX
from allo_like.ir.stmt import Design, Function, View
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer, Lifetime, Stream, Symbol
from allo_like.ir.types import float32, float64, int8, int32
from allo_like.ir.verify import verify

SPAN = Span("kernel.py", 7, 4, 8, "    here")
Assert, Call, Declare, Fill, For, Get, If, Print, Put, Store, While = (
    partial(getattr(stmt, name), span=SPAN)
    for name in ("Assert", "Call", "Declare", "Fill", "For", "Get", "If", "Print", "Put", "Store", "While")
)

A, WIDE, SHORT = Buffer("A", int8, (4,), SPAN), Buffer("W", int32, (4,), SPAN), Buffer("S", int8, (3,), SPAN)
ITEM, LOCAL = Buffer("item", int8, (), SPAN), Buffer("local", int8, (), SPAN)
ROM = Buffer("rom", int8, (1,), SPAN, Lifetime.CONSTANT, data=(1,))
FIFO, WIDE_FIFO = Stream("fifo", int8, (), SPAN), Stream("wide_fifo", int32, (), SPAN)
K = Symbol("k", INDEX, SPAN, (0, 3))
BYTE, WORD, REAL, DOUBLE = Const(1, int8), Const(1, int32), Const(0, float32), Const(0, float64)
ZERO, TRUE, ANY_BYTE = Const(0, INDEX), Const(1, BOOL), Load(ITEM)
CALLEE = Function("callee", (Buffer("row", int8, (4,), SPAN), Symbol("x", int8, SPAN)), (), (), SPAN)
UNIT = Function("unit", (Symbol("x", int8, SPAN),), (Buffer("y", int8, (), SPAN),), (), SPAN)
SHARED = Store(ITEM, (), BYTE)


def uses(expr):
    return [Print((expr,))]


def computes(op, dtype, *args):
    return uses(Operation(op, args, dtype))


def loop(*body, stop=WORD):
    return For(K, ZERO, stop, body)


def calls(*args, name="callee"):
    return [Call(name, tuple(View.of(arg) if isinstance(arg, Buffer) else arg for arg in args))]


#: The complaint, a body that earns it, and one that does not.
RULES = [
    ("stands in two places", [SHARED, If(TRUE, (SHARED,))], [SHARED]),
    ("declared twice", [Declare(LOCAL), Declare(LOCAL)], [Declare(ROM), Declare(ROM)]),
    (
        "wrong amount of data",
        [Declare(Buffer("rom", int8, (2,), SPAN, Lifetime.CONSTANT, data=(1,)))],
        [Declare(ROM)],
    ),
    ("local is not in scope", [Store(LOCAL, (), BYTE)], [Declare(LOCAL), Store(LOCAL, (), BYTE)]),
    (
        "local is not in scope",
        [If(TRUE, (Declare(LOCAL),)), *uses(Load(LOCAL))],
        [If(TRUE, (Declare(LOCAL), *uses(Load(LOCAL))))],
    ),
    ("k is not in scope", [loop(), *uses(Var(K))], [loop(*uses(Var(K)))]),
    ("k is not in scope", [loop(stop=Var(K))], [loop()]),
    ("a store needs a cast", [Store(ITEM, (), WORD)], [Store(ITEM, (), BYTE)]),
    (
        "a ROM is written",
        [Declare(ROM), Store(ROM, (ZERO,), BYTE)],
        [Declare(ROM), *uses(Load(ROM, (ZERO,)))],
    ),
    ("a fill needs a cast", [Fill(View.of(A), WORD)], [Fill(View.of(A), BYTE)]),
    ("an item needs a cast", [Put(FIFO, (), WORD)], [Put(FIFO, (), BYTE)]),
    ("an item needs a cast", [Get(WIDE_FIFO, (), ITEM)], [Get(FIFO, (), ITEM)]),
    ("not one bit", [If(ANY_BYTE, ())], [If(TRUE, ())]),
    ("not one bit", [While(ANY_BYTE, ())], [While(TRUE, ())]),
    ("not one bit", [Assert(ANY_BYTE)], [Assert(TRUE)]),
    ("bounds are integers", [loop(stop=REAL)], [loop(stop=ANY_BYTE)]),
    ("bound twice", [loop(loop())], [loop(), loop()]),
    ("wrong kind of access to fifo", uses(Load(FIFO)), uses(Load(ITEM))),
    ("wrong kind of access to item", [Put(ITEM, (), BYTE)], [Put(FIFO, (), BYTE)]),
    ("wrong number of subscripts of A", [Store(A, (), BYTE)], [Store(A, (ZERO,), BYTE)]),
    ("a subscript is not an integer", uses(Load(A, (REAL,))), uses(Load(A, (ANY_BYTE,)))),
    ("no function other", calls(A, BYTE, name="other"), calls(A, BYTE)),
    ("wrong number of arguments", calls(A), calls(A, BYTE)),
    ("argument for x has another type", calls(A, WORD), calls(A, ANY_BYTE)),
    ("argument for x has another type", calls(A, ITEM), calls(A, ANY_BYTE)),
    ("argument for row has another type", calls(WIDE, BYTE), calls(A, BYTE)),
    ("argument for row has another type", calls(SHORT, BYTE), calls(A, BYTE)),
    ("argument for row has another type", calls(BYTE, BYTE), calls(A, BYTE)),
    ("a constant is outside its type", uses(Const(128, int8)), uses(Const(127, int8))),
    ("an operand needs a cast", uses(Apply(UNIT, (WORD,))), uses(Apply(UNIT, (BYTE,)))),
    ("types of bitcast", computes(Op.BITCAST, int8, REAL), computes(Op.BITCAST, int32, REAL)),
    ("types of not", computes(Op.NOT, BOOL, ANY_BYTE), computes(Op.NOT, BOOL, TRUE)),
    (
        "types of select",
        computes(Op.SELECT, float32, TRUE, REAL, BYTE),
        computes(Op.SELECT, float32, TRUE, REAL, REAL),
    ),
    ("types of &", computes(Op.AND, int32, WORD, REAL), computes(Op.AND, int32, WORD, BYTE)),
    ("types of >>", computes(Op.SHR, int32, WORD, ANY_BYTE), computes(Op.SHR, int32, WORD, BYTE)),
    ("types of +", computes(Op.ADD, float64, REAL, REAL), computes(Op.ADD, float32, REAL, REAL)),
    ("types of <", computes(Op.LT, BOOL, REAL, DOUBLE), computes(Op.LT, BOOL, REAL, REAL)),
]


def design_of(body):
    top = Function("top", (A, WIDE, SHORT, ITEM, FIFO, WIDE_FIFO), (), tuple(body), SPAN)
    return Design({"top": top, "callee": CALLEE}, "top")


@pytest.mark.parametrize(("complaint", "invalid", "valid"), RULES, ids=[rule[0] for rule in RULES])
def test_rule(complaint, invalid, valid):
    design = design_of(valid)
    assert verify(design, after="a pass") is design
    with pytest.raises(InternalError) as caught:
        verify(design_of(invalid), after="a pass")
    first_line, position, *_ = str(caught.value).splitlines()
    assert first_line.startswith("invalid IR in top, after a pass: ")
    assert complaint in first_line
    assert "kernel.py:7" in position


def test_a_statement_that_has_passed_is_held_to_its_new_place():
    use, call = loop(Store(LOCAL, (), BYTE)), calls(A, BYTE)[0]
    design = verify(design_of([Declare(LOCAL), use, call]), after="one pass")
    with pytest.raises(InternalError, match="local is not in scope"):
        verify(design_of([use]), after="the next")
    with pytest.raises(InternalError, match="k is bound twice"):
        verify(design_of([Declare(LOCAL), loop(use)]), after="the next")
    with pytest.raises(InternalError, match="wrong number of arguments"):
        verify(design.with_functions(replace(CALLEE, params=())), after="the next")


def test_a_name_out_of_scope_is_shown_where_it_is_used():
    stray = stmt.Store(LOCAL, (), BYTE, span=Span("kernel.py", 9, 4, 8, "    here"))
    with pytest.raises(InternalError, match=r"kernel\.py:9"):
        verify(
            design_of([loop(If(TRUE, (Declare(LOCAL), Store(LOCAL, (), BYTE)), (stray,)))]), after="a pass"
        )


def test_a_rewrite_cannot_make_a_shift_count_negative():
    shift = Store(WIDE, (ZERO,), operation(Op.SHR, (Load(WIDE, (ZERO,)), exact(Op.SUB, 3, Var(K))), int32))
    for past_the_end in (exact(Op.ADD, Var(K), 2), as_expr(5)):
        verify(design_of([loop(*substituted((shift,), {K: past_the_end}))]), after="an uneven split")
