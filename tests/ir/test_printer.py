from hypothesis import given

import allo_like as allo
from allo_like.errors import GENERATED
from allo_like.ir.build import all_of, any_of, exact, loop_nest, negation, select
from allo_like.ir.ops import Op
from allo_like.ir.printer import expr_text, python_text
from allo_like.ir.stmt import Design, Function, Print
from tests.ir.support import POINTS, expressions, i, j, value_of

EXPRESSIONS = expressions([Op.MUL, Op.AND, Op.OR, Op.XOR, Op.LT, Op.EQ, Op.GE])


@given(EXPRESSIONS)
def test_python_reads_an_expression_as_it_was_meant(case):
    expr, text = case
    agree = compile(f"({expr_text(expr)}) == {text}", "<printed>", "eval")
    assert all(eval(agree, {}, point) for point in POINTS)


def test_logic_gets_only_the_parentheses_that_it_needs():
    a, b, c = exact(Op.LT, i, 3), exact(Op.GT, j, 0), exact(Op.EQ, i, j)
    cases = {
        "i < 3 and j > 0 or i == j": any_of([all_of([a, b]), c]),
        "(i < 3 or j > 0) and i == j": all_of([any_of([a, b]), c]),
        "not (i < 3 and j > 0)": negation(all_of([a, b])),
        "(i if j > 0 else j) if i < 3 else j if i == j else i": select(a, select(b, i, j), select(c, j, i)),
    }
    for text, expr in cases.items():
        assert expr_text(expr) == text
        assert all(eval(text, {}, point) == value_of(expr, point) for point in POINTS)


KERNEL = """
def clear(row: int8[4]):
    row[0] = 0

def top(A: int8[2, 4], n: int32) -> int32:
    table: int8[2] = [3, -4]
    total: int32 = 0
    for i in range(2):
        clear(A[i])
        for j in allo.reduction(4):
            if A[i, j] > n:
                total += table[i]
            else:
                assert n != 5, "five"
    while total > 9:
        total = total >> 1
    return total
"""

PRINTED = """\
def clear(row: int8[4] @ Cyclic(dim=1, factor=2)):
    row[0] = 0


def top(A: int8[2, 4] @ Cyclic(dim=2, factor=2), n: int32) -> (result: int32):
    table: int8[2] @ Constant = [3, -4]
    total: int32
    total = 0
    for i in range(2, name='S_i_0', pipeline=2):
        clear(A[i])
        for j in reduction(4, name='S_j_0', unroll=True):
            if A[i, j] > n:
                total = int32(total + table[i])
            else:
                assert n != 5, 'five'
    while total > 9:
        total = total >> 1
    result = total
"""


def test_statements_and_directives():
    s = allo.customize(KERNEL)
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=2)
    s.unroll("j")
    s.pipeline("i", 2)
    assert python_text(s.design) == PRINTED


def test_two_symbols_of_one_spelling_are_told_apart():
    nest = loop_nest(["i", "i"], [2, 3], lambda variables: (Print(variables, span=GENERATED),), GENERATED)
    text = python_text(Design({"top": Function("top", (), (), nest, GENERATED)}, "top"))
    assert text.split("\n")[1:4] == [
        "    for i in range(2):",
        "        for i_1 in range(3):",
        "            write(i, i_1)",
    ]
