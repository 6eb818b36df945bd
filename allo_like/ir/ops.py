"""The operators of the IR."""

from enum import Enum


class Op(Enum):
    """An operator. `semantics.py` defines each one; this is the summary.

    Integer and fixed-point operands may have different types, and the result is *exact*: the front end
    picks a result type that holds it. Only `SHL` and casts wrap. Float operands all have the result's
    format (or each other's, in a comparison), and the result is rounded once.
    """

    ADD = "+"
    SUB = "-"
    MUL = "*"
    #: Toward zero for integers and fixed point (at the result's precision).
    DIV = "/"
    #: Python's `//` and `%`.
    FLOORDIV = "//"
    MOD = "%"
    NEG = "neg"
    ABS = "abs"
    #: Python's: the second operand if it is less (or greater) than the first, else the first.
    MIN = "min"
    MAX = "max"

    #: On integers as endless two's complement. A shift count is never negative.
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"
    SHR = ">>"

    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    EQ = "=="
    NE = "!="
    #: Of a `BOOL`.
    NOT = "not"
    #: `(condition, a, b)`. Only the chosen arm can fault, so `a and b` is `SELECT(a, b, 0)`.
    SELECT = "select"

    #: The operand's bits as the result type, which has the same width.
    BITCAST = "bitcast"
    #: The operand's bits mirrored, as the operand's type.
    REVERSE = "reverse"
    #: `(subscript, extent)`: the subscript, or a fault if it is outside. Lowering writes these.
    IN_BOUNDS = "in_bounds"
    #: The operand, or a division-by-zero fault. Lowering writes these where a unit does the dividing.
    NONZERO = "nonzero"

    SQRT = "sqrt"
    EXP = "exp"
    LOG = "log"
    LOG2 = "log2"
    LOG10 = "log10"
    SIN = "sin"
    COS = "cos"
    TAN = "tan"
    TANH = "tanh"
    POW = "power"

    # Members are singletons, and Enum's own hash is a Python-level call on a very hot path.
    __hash__ = object.__hash__


COMPARISONS = frozenset({Op.LT, Op.LE, Op.GT, Op.GE, Op.EQ, Op.NE})
DIVISIONS = frozenset({Op.DIV, Op.FLOORDIV, Op.MOD})
SHIFTS = frozenset({Op.SHL, Op.SHR})
BITWISE = frozenset({Op.AND, Op.OR, Op.XOR})
#: On floats these have no definition here: a kernel of `library.arith` defines each.
LIBRARY_MATH = frozenset(
    {Op.EXP, Op.LOG, Op.LOG2, Op.LOG10, Op.SIN, Op.COS, Op.TAN, Op.TANH, Op.POW, Op.FLOORDIV, Op.MOD}
)
#: The comparison of integers that holds exactly when the key does not.
NEGATED = {Op.LT: Op.GE, Op.GE: Op.LT, Op.GT: Op.LE, Op.LE: Op.GT, Op.EQ: Op.NE, Op.NE: Op.EQ}
