"""The IR as text that reads like the Python it came from."""

from collections.abc import Iterator

from allo_like.ir.build import bare, connective
from allo_like.ir.events import shown
from allo_like.ir.expr import Apply, Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.names import unused_name
from allo_like.ir.ops import COMPARISONS, Op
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
    Print,
    Put,
    Stmt,
    Store,
    View,
    While,
)
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Partition, Stream
from allo_like.ir.visit import reachable

_TERNARY, _OR, _AND, _NOT, _COMPARISON, _UNARY, _ATOM = 0, 1, 2, 3, 4, 11, 12
_PRECEDENCE = {
    **dict.fromkeys(COMPARISONS, _COMPARISON),
    Op.OR: 5,
    Op.XOR: 6,
    Op.AND: 7,
    **dict.fromkeys((Op.SHL, Op.SHR), 8),
    **dict.fromkeys((Op.ADD, Op.SUB), 9),
    **dict.fromkeys((Op.MUL, Op.DIV, Op.FLOORDIV, Op.MOD), 10),
}


def python_text(design: Design) -> str:
    return "\n\n".join("\n".join(_Printer().function(f)) + "\n" for f in reachable(design))


def expr_text(expr: Expr) -> str:
    return _Printer().expr(expr)


def signature_text(function: Function) -> str:
    """The types and shapes: all that a caller from Python relies on."""

    def typed(param: Parameter) -> str:
        if not isinstance(param, Buffer) or not param.shape:
            return str(param.dtype)
        extents = ("..." if dim in dict(param.dynamic) else str(n) for dim, n in enumerate(param.shape))
        return f"{param.dtype}[{', '.join(extents)}]"

    params, results = (", ".join(map(typed, part)) for part in (function.params, function.results))
    return f"({params})" + f" -> {results}" * bool(results)


class _Printer:
    def __init__(self) -> None:
        #: The names in scope. Two symbols of one spelling are told apart by a number.
        self.names: dict[Parameter, str] = {}

    def bind(self, symbol: Parameter) -> str:
        if symbol not in self.names:
            self.names[symbol] = unused_name(symbol.name, self.names.values())
        return self.names[symbol]

    def function(self, function: Function) -> Iterator[str]:
        yield from ["@dataflow"] * function.dataflow + ["@inline"] * function.inline
        if external := function.external:
            yield from (f"@external({c.name!r}, {c.file!r})" for c in (external.cpp, external.verilog) if c)
        params = ", ".join(self.declaration(param) for param in function.params)
        results = ", ".join(self.declaration(result) for result in function.results)
        yield f"def {function.name}({params})" + (f" -> ({results}):" if results else ":")
        yield from self.block(function.body)

    def declaration(self, symbol: Parameter) -> str:
        text = str(symbol.dtype)
        if isinstance(symbol, Stream):
            text = (
                f"{symbol.register.title()}[{text}]" if symbol.register else f"Stream[{text}, {symbol.depth}]"
            )
        if isinstance(symbol, Buffer):
            dynamic = {dim: self.expr(size) for dim, size in symbol.dynamic}
            if symbol.shape:
                text += f"[{', '.join(dynamic.get(dim, str(n)) for dim, n in enumerate(symbol.shape))}]"
            for banking in symbol.banking:
                factor = "" if banking.kind is Partition.Complete else f", factor={banking.banks}"
                text += f" @ {banking.kind.name}(dim={banking.dim + 1}{factor})"
            if packing := symbol.packing:
                text += f" @ Packed(axis={packing.dim + len(symbol.shape)}, factor={packing.factor})"
            if symbol.sharers:
                text += f" @ ReusedBy({', '.join(symbol.sharers)})"
            if symbol.unique:
                text += " @ Unique"
            if symbol.memory:
                text += f" @ {symbol.memory}"
            if symbol.ahead:
                text += f" @ Ahead({symbol.ahead})"
            if symbol.lifetime is not Lifetime.LOCAL:
                items = [shown(raw, symbol.dtype) for raw in symbol.data[:8]] + ["..."] * (symbol.size > 8)
                text += f" @ {symbol.lifetime.value.title()} = [{', '.join(items)}]"
        return f"{self.bind(symbol)}: {text}"

    def block(self, block: Block) -> Iterator[str]:
        outer = dict(self.names)
        lines = [line for stmt in block for line in self.statement(stmt)]
        self.names = outer
        return (f"    {line}" for line in lines or ["pass"])

    def statement(self, stmt: Stmt) -> Iterator[str]:
        match stmt:
            case Declare():
                yield self.declaration(stmt.buffer)
            case Store():
                yield f"{self.element(stmt.buffer, stmt.index)} = {self.expr(stmt.value)}"
            case Fill():
                yield f"{self.element(stmt.target.buffer, stmt.target.index)} = {self.expr(stmt.value)}"
            case For():
                yield from self.loop(stmt)
            case While():
                yield f"while {self.expr(stmt.condition)}:"
                yield from self.block(stmt.body)
            case If():
                yield f"if {self.expr(stmt.condition)}:"
                yield from self.block(stmt.then)
                if stmt.otherwise:
                    yield "else:"
                    yield from self.block(stmt.otherwise)
            case Call():
                order = f"  # after {', '.join(stmt.after)}" if stmt.after else ""
                yield f"{stmt.callee}({', '.join(map(self.argument, stmt.args))}){order}"
            case Put() if stmt.moved:
                stream = self.element(stmt.stream, stmt.index)
                yield f"{self.bind(stmt.moved)} = {stream}.try_put({self.expr(stmt.value)})"
            case Get() if stmt.moved:
                stream = self.element(stmt.stream, stmt.index)
                yield f"{self.bind(stmt.moved)}, {self.bind(stmt.target)} = {stream}.try_get()"
            case Put():
                yield f"{self.element(stmt.stream, stmt.index)}.put({self.expr(stmt.value)})"
            case Get():
                yield f"{self.bind(stmt.target)} = {self.element(stmt.stream, stmt.index)}.get()"
            case Print():
                parts = (repr(part) if isinstance(part, str) else self.expr(part) for part in stmt.parts)
                yield f"write({', '.join(parts)})"
            case Assert():
                yield f"assert {self.expr(stmt.condition)}" + f", {stmt.message!r}" * bool(stmt.message)

    def loop(self, loop: For) -> Iterator[str]:
        args = [self.expr(loop.start)] * (loop.start.lo != 0 or loop.start.hi != 0) + [self.expr(loop.stop)]
        if loop.label:
            args.append(f"name={loop.label!r}")
        if loop.pipeline:
            args.append(f"pipeline={loop.pipeline.ii or False}" + ", burst=True" * loop.pipeline.burst)
            args += ["share=True"] * loop.pipeline.share
        if loop.unroll != 1:
            args.append(f"unroll={loop.unroll or True}")
        args += [f"units={loop.units}"] * (loop.units > 1) + ["dataflow=True"] * loop.dataflow
        marks = f"  # pragma {', '.join(map(str, loop.pragmas))}" * bool(loop.pragmas)
        kind = "spatial" if loop.spatial else "reduction" if loop.reduction else "range"
        yield f"for {self.bind(loop.var)} in {kind}({', '.join(args)}):{marks}"
        yield from self.block(loop.body)
        del self.names[loop.var]

    def argument(self, arg: Expr | View) -> str:
        if isinstance(arg, Expr):
            return self.expr(arg)
        index = list(arg.index)
        while index and index[-1] is None:
            index.pop()
        return self.element(arg.buffer, tuple(index))

    def element(self, buffer: Buffer, index: tuple[Expr | None, ...]) -> str:
        subscripts = ", ".join(":" if e is None else self.expr(e) for e in index)
        return self.bind(buffer) + f"[{subscripts}]" * bool(index)

    def expr(self, expr: Expr, weakest: int = _TERNARY) -> str:
        text, precedence = self.spelling(bare(expr))
        return text if precedence >= weakest else f"({text})"

    def spelling(self, expr: Expr) -> tuple[str, int]:
        match expr:
            case Const():
                return shown(expr.raw, expr.dtype), _UNARY
            case Var():
                return self.bind(expr.symbol), _ATOM
            case Load():
                return self.element(expr.buffer, expr.index), _ATOM
            case Cast():
                modes = f", round={expr.rounding!r}" * (expr.rounding != "floor")
                modes += f", overflow={expr.overflow!r}" * (expr.overflow != "wrap")
                return f"{expr.dtype}({self.expr(expr.value)}{modes})", _ATOM
            case Apply():
                return f"{expr.function.name}({', '.join(map(self.expr, expr.args))})", _ATOM
        assert isinstance(expr, Operation)
        return self.operation(expr)

    def operation(self, node: Operation) -> tuple[str, int]:
        op, args = node.op, node.args
        if op is Op.SELECT and (parts := connective(node)):
            level = _AND if parts[0] == "and" else _OR
            return f"{self.expr(parts[1], level)} {parts[0]} {self.expr(parts[2], level)}", level
        if op is Op.SELECT:
            return (
                f"{self.expr(args[1], _OR)} if {self.expr(args[0], _OR)} else {self.expr(args[2])}",
                _TERNARY,
            )
        if op is Op.NOT:
            return f"not {self.expr(args[0], _NOT)}", _NOT
        if op is Op.NEG:
            return f"-{self.expr(args[0], _ATOM)}", _UNARY
        if op in _PRECEDENCE:
            level = _PRECEDENCE[op]
            left = self.expr(args[0], level + (op in COMPARISONS))
            return f"{left} {op.value} {self.expr(args[1], level + 1)}", level
        typed = [str(node.dtype)] * (op is Op.BITCAST)
        return f"{op.value}({', '.join([*map(self.expr, args), *typed])})", _ATOM
