"""The order in which an argument is copied between its port and the chip: row-major, or one of `mappings`."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from allo_like.errors import ConfigError
from allo_like.ir.build import as_expr, counter, exact
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Design, For, Store, View, extent
from allo_like.ir.symbols import Buffer, Stream, Symbol

_OPERATORS = {ast.Add: Op.ADD, ast.Sub: Op.SUB, ast.Mult: Op.MUL, ast.FloorDiv: Op.FLOORDIV, ast.Mod: Op.MOD}
_FORM = 'write (loop sizes, source, destination), such as ((4, 8), "d1 * 4 + d0", "d1, d0") for an input'


@dataclass(frozen=True)
class Pattern:
    #: Each loop's counter and its stop, outermost first.
    loops: tuple[tuple[Symbol, Expr], ...]
    #: The element, and its place in row-major order.
    index: tuple[Expr, ...]
    position: Expr


def _loops(prefix: str, stops: Sequence[Expr], array: Buffer) -> tuple[tuple[Symbol, Expr], ...]:
    return tuple(
        (counter(f"{prefix}{n}", as_expr(0), stop, array.span), stop) for n, stop in enumerate(stops)
    )


def position_of(array: Buffer, index: Sequence[Expr]) -> Expr:
    position = as_expr(0)
    for dim, subscript in enumerate(index):
        position = exact(Op.ADD, exact(Op.MUL, position, extent(array, dim)), subscript)
    return position


def row_major(array: Buffer) -> Pattern:
    loops = _loops("i", [extent(array, dim) for dim in range(len(array.shape))], array)
    index = tuple(Var(symbol) for symbol, _ in loops)
    return Pattern(loops, index, position_of(array, index))


def element_count(array: Buffer) -> Expr:
    return reduce(partial(exact, Op.MUL), (extent(array, dim) for dim in range(len(array.shape))))


def by_beats(array: Buffer, lanes: int) -> tuple[Pattern, Symbol]:
    """Row-major order, with an iteration for every `lanes` elements, and the counter of those."""
    *outer, row = (extent(array, dim) for dim in range(len(array.shape)))
    lane = counter("lane", as_expr(0), as_expr(lanes), array.span)
    spans_rows = bool(outer) and (row.lo != row.hi or row.lo % lanes != 0)
    beats = (linear(element_count(array) if spans_rows else row) + (lanes - 1)) // lanes
    loops = _loops("i", [beats.expr()] if spans_rows else [*outer, beats.expr()], array)
    place = (linear(Var(loops[-1][0])) * lanes + linear(Var(lane))).expr()
    index = [*(Var(symbol) for symbol, _ in loops[:-1]), place]
    if not spans_rows:
        return Pattern(loops, tuple(index), position_of(array, index)), lane
    for size in reversed([*outer[1:], row]):
        index[:1] = exact(Op.FLOORDIV, index[0], size), exact(Op.MOD, index[0], size)
    return Pattern(loops, tuple(index), place), lane


def mapped_patterns(design: Design, given: object) -> dict[int, Pattern]:
    """By position in the top's signature. The list may leave out the scalars, and the results."""
    if given is None:
        return {}
    signature = design.top.signature
    arrays = [n for n, p in enumerate(signature) if isinstance(p, Buffer) and p.shape]
    if not isinstance(given, list | tuple) or len(given) > len(signature):
        raise ConfigError(
            f"mappings is {given!r}", remedy="give a list with a pattern or None for each argument"
        )
    patterns = {}
    for position, entry in zip(
        arrays if len(given) == len(arrays) else range(len(given)), given, strict=True
    ):
        array = signature[position]
        if entry is None:
            continue
        if not isinstance(array, Buffer) or isinstance(array, Stream) or array.dynamic or not array.shape:
            raise ConfigError(
                f"{array.name} has a mapping, but is no array of constant shape", remedy="give None for it"
            )
        patterns[position] = _mapped(design, array, entry)
    return patterns


def _refusal(array: Buffer, problem: str, remedy: str = _FORM) -> ConfigError:
    return ConfigError(f"the mapping of {array.name} {problem}", array.span, remedy=remedy)


def _mapped(design: Design, array: Buffer, entry: Any) -> Pattern:
    match entry:
        case [[*sizes], str(source), str(destination)] if all(
            type(n) is int and 0 < n < 1 << 31 for n in sizes
        ):
            loops = _loops("d", [as_expr(size) for size in sizes], array)
        case _:
            raise _refusal(array, f"is {entry!r}")
    names = {symbol.name: Var(symbol) for symbol, _ in loops}
    # The memory's side is flat, and it is the source of an input but the destination of an output.
    flat, index = sorted((_parsed(array, text, names) for text in (source, destination)), key=len)
    if (len(flat), len(index)) != (1, len(array.shape)):
        raise _refusal(array, f"needs one subscript for memory and {len(array.shape)} for the chip")
    pattern = Pattern(loops, index, flat[0])
    _require_whole_copy(design, array, pattern)
    return pattern


def _parsed(array: Buffer, text: str, names: Mapping[str, Expr]) -> tuple[Expr, ...]:
    def value(node: ast.expr) -> Expr:
        match node:
            case ast.Name(id=name) if name in names:
                return names[name]
            case ast.Constant(value=int(number)):
                return as_expr(int(number))
            case ast.UnaryOp(op=ast.USub()):
                return exact(Op.NEG, value(node.operand))
            case ast.BinOp() if op := _OPERATORS.get(type(node.op)):
                left, right = value(node.left), value(node.right)
                scales = op is Op.MUL and Const in (type(left), type(right))
                if scales or op in (Op.ADD, Op.SUB) or (isinstance(right, Const) and right.raw > 0):
                    return exact(op, left, right)
        raise _refusal(array, f"has `{ast.unparse(node)}`, which is not affine in {', '.join(names)}")

    try:
        tree = ast.parse(re.sub(r"\bmod\b", "%", text.strip().replace("floordiv", "//")), mode="eval").body
    except (SyntaxError, ValueError):
        raise _refusal(array, f"has {text!r}, which is no list of subscripts") from None
    return tuple(map(value, tree.elts if isinstance(tree, ast.Tuple) else [tree]))


def _require_whole_copy(design: Design, array: Buffer, pattern: Pattern) -> None:
    """A mapping chooses an order, and must not change a result."""
    from allo_like.analysis.model import Model

    offset = (linear(pattern.position) - linear(position_of(array, pattern.index))).expr()
    offsets = replace(array, name="offsets", shape=(1,), banking=(), packing=None)
    nest: Block = (Store(array, pattern.index, Load(offsets, (offset,)), span=array.span),)
    for symbol, stop in reversed(pattern.loops):
        nest = (For(symbol, as_expr(0), stop, nest, span=array.span),)
    model = Model(design, nest)
    for buffer, problem in (
        (array, "does not cover exactly the array"),
        (offsets, "moves elements to other places than row-major order gives them"),
    ):
        if not model.union(model.of_buffer(buffer), buffer).range().is_equal(model.elements(View.of(buffer))):
            raise _refusal(array, problem, "a mapping may choose the order of the copy, and nothing else")
