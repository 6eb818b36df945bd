"""Whether two designs are one, but for their names, their positions and their directives."""

from __future__ import annotations

from collections.abc import Hashable

from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.stmt import Assert, Block, Call, Design, Fill, For, Function, Print, Stmt, View
from allo_like.ir.symbols import Buffer, Parameter
from allo_like.ir.visit import blocks, expressions, named_buffers, subexpressions


def fingerprint(design: Design) -> Hashable:
    """Equal only for designs with one meaning. Symbols and expressions go by the order of their first use."""
    printer = _Fingerprint(design)
    return printer.function(design.top), tuple(printer.nodes)


class _Fingerprint:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._symbols: dict[Parameter, int] = {}
        self._functions: dict[str, int] = {}
        self.nodes: dict[Hashable, int] = {}

    def _node(self, *key: object) -> int:
        return self.nodes.setdefault(key, len(self.nodes))

    def _symbol(self, symbol: Parameter) -> int:
        if symbol not in self._symbols:
            details: Hashable
            if isinstance(symbol, Buffer):
                extents = tuple((dim, self._expr(size)) for dim, size in symbol.dynamic)
                details = symbol.shape, symbol.lifetime, symbol.data, extents
            else:
                details = symbol.bounds
            self._symbols[symbol] = self._node(len(self._symbols), type(symbol), symbol.dtype, details)
        return self._symbols[symbol]

    def function(self, function: Function) -> int:
        if function.name not in self._functions:
            params, results = (tuple(map(self._symbol, part)) for part in (function.params, function.results))
            meaning = function.external if function.is_opaque else self._block(function.body)
            self._functions[function.name] = self._node(params, results, meaning)
        return self._functions[function.name]

    def _block(self, block: Block) -> Hashable:
        return tuple(map(self._statement, block))

    def _statement(self, stmt: Stmt) -> tuple[object, ...]:
        detail: Hashable = None
        match stmt:
            case For():
                detail = self._symbol(stmt.var)
            case Fill():
                detail = stmt.target.kept
            case Call():
                kept = tuple(arg.kept if isinstance(arg, View) else None for arg in stmt.args)
                detail = self.function(self._design.functions[stmt.callee]), kept
            case Print():
                detail = tuple(part if isinstance(part, str) else None for part in stmt.parts)
            case Assert():
                detail = stmt.message
        buffers, values = (
            tuple(map(self._symbol, named_buffers(stmt))),
            tuple(map(self._expr, expressions(stmt))),
        )
        return type(stmt), detail, buffers, values, tuple(map(self._block, blocks(stmt)))

    def _expr(self, root: Expr) -> int:
        done: dict[int, int] = {}
        for node in subexpressions([root]):
            detail: Hashable
            match node:
                case Const():
                    detail = node.raw
                case Var():
                    detail = self._symbol(node.symbol)
                case Load():
                    detail = self._symbol(node.buffer)
                case Cast():
                    detail = node.rounding, node.overflow
                case _:
                    assert isinstance(node, Operation)
                    detail = node.op
            done[id(node)] = self._node(type(node), node.dtype, detail, *(done[id(e)] for e in node.operands))
        return done[id(root)]
