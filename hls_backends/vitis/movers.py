"""The functions that copy an argument between its port and the chip."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from allo_like.ir.build import TRUE, as_expr, cast, exact, from_word, operation, to_word
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.interface import item_bytes
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import Float, integer, raw_type
from allo_like.ir.stmt import For, Pipeline
from allo_like.ir.symbols import Buffer, Symbol
from hls_backends.vitis import pragmas
from hls_backends.vitis.code import ap
from hls_backends.vitis.declarations import Definition, declaration, element_type, prototype
from hls_backends.vitis.expressions import Expressions, indented, symbol_type
from hls_backends.vitis.in_order import fifos_for
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.names import Scope, reserved_everywhere
from hls_backends.vitis.patterns import by_beats, element_count
from hls_backends.vitis.shell import Port, sizes_of
from hls_backends.vitis.unit import Unit


def sequence_type(port: Port, unit: Unit) -> str:
    """The stream that an array travels in."""
    unit.needs.add("hls_stream.h")
    return f"hls::stream<{_item_type(port, unit)}>"


def _item_type(port: Port, unit: Unit) -> str:
    """An output's beats have TLAST and TKEEP."""
    if port.kind == "ap_fifo":
        return unit.type_of(port.param.dtype).text
    word = unit.use(ap(port.bus_bits, False))
    if not port.written:
        return word.text
    unit.needs.add("axis")
    return f"ap_axiu<{port.bus_bits}, 0, 0, 0>"


def port_declaration(port: Port, name: str, unit: Unit) -> str:
    param = port.param
    if not (port.copy and isinstance(param, Buffer)):
        return declaration(param, name, unit, port.written)
    if port.is_sequence:
        return f"{sequence_type(port, unit)} &{name}"
    element = "const " * (not port.written) + element_type(param, unit)
    return f"{element} *{name}" if port.kind == "m_axi" else f"{element} {name}[{param.size}]"


def on_chip(port: Port) -> Buffer:
    array = port.param
    assert isinstance(array, Buffer)
    return fifos_for(array, port.lanes) if port.streamed else array


class Mover:
    """Writes the function that copies one argument in or out, an element or a stream's beat a cycle."""

    def __init__(self, port: Port, inward: bool, layout: Layout, unit: Unit) -> None:
        assert port.copy and isinstance(port.param, Buffer)
        self.port, self.pattern, self.array = port, port.copy, port.param
        self.inward, self.unit = inward, unit
        self.lane: Symbol | None = None
        if port.kind == "axis" and port.lanes > 1:
            self.pattern, self.lane = by_beats(self.array, port.lanes)
        self.scope = Scope(reserved_everywhere(), layout.scope)
        self.exprs = Expressions(unit, self.scope)
        self.far, self.near = self.scope.fresh("port"), self.scope.declare(self.array, "local")
        self.sizes = sizes_of(self.array)
        for symbol in (
            *self.sizes,
            *(counter for counter, _ in self.pattern.loops),
            *filter(None, [self.lane]),
        ):
            self.scope.declare(symbol, symbol.name)

    def write(self, name: str) -> Definition:
        ends = [
            port_declaration(self.port, self.far, self.unit),
            declaration(on_chip(self.port), self.near, self.unit, self.inward),
        ]
        params = [*ends[:: 1 if self.inward else -1], *(self.scalar(size) for size in self.sizes)]
        if self.port.kind != "axis":
            body = self.nest(name, self.move())
        else:
            beat = self.scope.fresh("beat")
            step = self.unpack(name, beat) if self.inward else self.pack(name, beat)
            body = self.nest(name, [f"{_item_type(self.port, self.unit)} {beat};", *step])
        return Definition(prototype(f"static void {name}", params), indented(body))

    def scalar(self, symbol: Symbol) -> str:
        return f"{symbol_type(symbol)} {self.scope[symbol]}"

    def nest(self, label: str, body: Sequence[str]) -> list[str]:
        lines = list(body)
        for depth, (symbol, stop) in enumerate(reversed(self.pattern.loops)):
            loop = For(symbol, as_expr(0), stop, (), pipeline=None if depth else Pipeline(), span=symbol.span)
            lines = self.loop(label, loop, lines)
        return lines

    def loop(self, label: str, loop: For, body: Sequence[str]) -> list[str]:
        name, stop = self.scope[loop.var], self.text(loop.stop)
        head = f"l_{label}_{name}: for ({self.scalar(loop.var)} = 0; {name} < {stop}; {name}++) {{"
        return [head, *indented([*pragmas.of_loop(loop, may_break=False), *body]), "}"]

    def text(self, expr: Expr) -> str:
        return self.exprs.value(expr).text

    def local(self) -> str:
        if self.port.streamed:
            return f"{self.near}[{self.scope[self.lane]}]" if self.lane else self.near
        return self.exprs.element(self.array, self.pattern.index)

    def taken(self) -> str:
        return self.local() + ".read()" * self.port.streamed

    def given(self, value: object) -> str:
        return f"{self.local()}.write({value});" if self.port.streamed else f"{self.local()} = {value};"

    def move(self) -> list[str]:
        if self.port.kind == "ap_fifo":
            return [self.given(f"{self.far}.read()") if self.inward else f"{self.far}.write({self.taken()});"]
        far = f"{self.far}[{self.text(self.pattern.position)}]"
        return [self.given(far) if self.inward else f"{far} = {self.taken()};"]

    def when(self, condition: Expr, lines: list[str]) -> list[str]:
        return (
            lines if condition.lo else [f"if ({self.exprs.condition(condition)}) {{", *indented(lines), "}"]
        )

    def each_lane(self, label: str, lines: list[str]) -> list[str]:
        """The last beat may have lanes past the array's end."""
        if not self.lane:
            return lines
        lanes = self.port.lanes
        is_whole = not self.array.dynamic and self.array.size % lanes == 0
        inside = TRUE if is_whole else exact(Op.LT, self.pattern.position, element_count(self.array))
        loop = For(self.lane, as_expr(0), as_expr(lanes), (), unroll=0, span=self.lane.span)
        return self.loop(label, loop, self.when(inside, lines))

    def part(self, width: int) -> str:
        """Of a word that has so many bits for each lane."""
        low = exact(Op.MUL, Var(self.lane) if self.lane else as_expr(0), width)
        return f"range({self.text(exact(Op.ADD, low, width - 1))}, {self.text(low)})"

    def unpack(self, label: str, beat: str) -> list[str]:
        word = Buffer("word", integer(8 * item_bytes(self.array.dtype), False), (), self.array.span)
        name, ctype = self.scope.declare(word, word.name), self.unit.type_of(word.dtype)
        value = self.exprs.assigned(
            from_word(Load(word), self.array.dtype), self.unit.type_of(self.array.dtype)
        )
        bits = f"{beat}.{self.part(word.dtype.bits)}{'.to_uint64()' * (ctype.bits <= 64)}"
        lane = [f"const {ctype} {name} = {bits};", self.given(value)]
        return [f"{beat} = {self.far}.read();", *self.each_lane(label, lane)]

    def pack(self, label: str, beat: str) -> list[str]:
        dtype, size = self.array.dtype, item_bytes(self.array.dtype)
        item = replace(self.array, shape=(), dynamic=(), banking=(), packing=None)
        name, word = self.scope.declare(item, "item"), integer(8 * size, False)
        # As in memory, a signed number is extended to fill its bytes.
        is_signed = dtype.signed and not isinstance(dtype, Float)
        raw = operation(Op.BITCAST, (Load(item),), raw_type(dtype))
        value = self.exprs.typed(cast(raw, word) if is_signed else to_word(Load(item), word), word)
        lane = [
            f"const {self.unit.type_of(dtype)} {name} = {self.taken()};",
            f"{beat}.data.{self.part(8 * size)} = {self.unit.use(ap(8 * size, False))}({value});",
            f"{beat}.keep.{self.part(size)} = {self.unit.use(ap(size, False))}(-1);",
        ]
        first = linear(self.pattern.position) - (linear(Var(self.lane)) if self.lane else 0)
        is_last = exact(Op.GE, (first + self.port.lanes).expr(), element_count(self.array))
        return [
            f"{beat}.data = 0;",
            f"{beat}.keep = 0;",
            *self.each_lane(label, lane),
            f"{beat}.strb = {beat}.keep;",
            f"{beat}.last = {self.exprs.condition(is_last)};",
            f"{self.far}.write({beat});",
        ]
