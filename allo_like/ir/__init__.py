"""The loop IR: immutable, typed and structured, with a source span on every node.

The names here are those that a user's pass or target may rely on.
"""

from allo_like.ir import types
from allo_like.ir.build import as_expr, cast, constant, counter, exact, guarded, loop_nest, operation, select
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.marks import marks_in, rewrite_marked
from allo_like.ir.ops import Op
from allo_like.ir.printer import expr_text, python_text
from allo_like.ir.stmt import (
    Assert,
    Block,
    Call,
    Declare,
    Design,
    Fill,
    For,
    Function,
    Get,
    If,
    Pipeline,
    Pragma,
    Print,
    Put,
    Stmt,
    Store,
    View,
    While,
)
from allo_like.ir.substitute import inline_calls, substituted
from allo_like.ir.symbols import Buffer, Stream, Symbol
from allo_like.ir.visit import (
    all_expressions,
    buffers_in,
    loops_in,
    map_bodies,
    reachable,
    transform,
    transform_expr,
    transform_exprs,
    walk,
)

__all__ = [
    "Assert",
    "Block",
    "Buffer",
    "Call",
    "Cast",
    "Const",
    "Declare",
    "Design",
    "Expr",
    "Fill",
    "For",
    "Function",
    "Get",
    "If",
    "Load",
    "Op",
    "Operation",
    "Pipeline",
    "Pragma",
    "Print",
    "Put",
    "Stmt",
    "Store",
    "Stream",
    "Symbol",
    "Var",
    "View",
    "While",
    "all_expressions",
    "as_expr",
    "buffers_in",
    "cast",
    "constant",
    "counter",
    "exact",
    "expr_text",
    "guarded",
    "inline_calls",
    "loop_nest",
    "loops_in",
    "map_bodies",
    "marks_in",
    "operation",
    "python_text",
    "reachable",
    "rewrite_marked",
    "select",
    "substituted",
    "transform",
    "transform_expr",
    "transform_exprs",
    "types",
    "walk",
]
