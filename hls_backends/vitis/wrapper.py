"""The functions around a kernel: one that checks its sizes, and those that copy its arguments."""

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
from allo_like.ir.symbols import Buffer, Extent, Stream, Symbol
from hls_backends.manifest import FAULTS
from hls_backends.vitis import pragmas
from hls_backends.vitis.code import ap
from hls_backends.vitis.declarations import Definition, declaration, dimensions, element_type, prototype
from hls_backends.vitis.expressions import Expressions, indented, symbol_type
from hls_backends.vitis.in_order import fifos_for
from hls_backends.vitis.layout import COPYING, Layout
from hls_backends.vitis.names import Scope, reserved_everywhere
from hls_backends.vitis.patterns import by_beats, element_count
from hls_backends.vitis.shell import Port, sizes_of
from hls_backends.vitis.unit import Unit

#: In the status word, as in the Verilog target's.
BAD_SIZE = 1 << FAULTS.index("size over its maximum")


def sequence_type(port: Port, unit: Unit) -> str:
    """The stream that an array travels in. An output's beats have TLAST and TKEEP."""
    unit.needs.add("hls_stream.h")
    if port.kind == "ap_fifo":
        return f"hls::stream<{unit.type_of(port.param.dtype)}>"
    word = unit.use(ap(port.bus_bits, False))
    if not port.written:
        return f"hls::stream<{word}>"
    unit.needs.add("axis")
    return f"hls::stream<ap_axiu<{port.bus_bits}, 0, 0, 0>>"


def _outer(port: Port, name: str, unit: Unit) -> str:
    """The declaration of a port."""
    param = port.param
    if not (port.copy and isinstance(param, Buffer)):
        return declaration(param, name, unit, port.written)
    if port.is_sequence:
        return f"{sequence_type(port, unit)} &{name}"
    element = "const " * (not port.written) + element_type(param, unit)
    return f"{element} *{name}" if port.kind == "m_axi" else f"{element} {name}[{param.size}]"


def _on_chip(port: Port) -> Buffer:
    array = port.param
    assert isinstance(array, Buffer)
    return fifos_for(array, port.lanes) if port.streamed else array


def wrapper(layout: Layout, unit: Unit) -> list[Definition]:
    """The functions around the kernel's own, callees first, and so the top function last."""
    copying = _copying(layout, unit) if layout.shell.copies else []
    return [*copying, _gate(layout, unit)] if layout.shell.has_gate else copying


def _gate(layout: Layout, unit: Unit) -> Definition:
    """Touches no memory and no stream unless every size is in its range."""
    shell, names = layout.shell, layout.port_names
    named = list(zip(shell.ports, names, strict=False))
    lines = layout.interface_pragmas()
    if shell.status:
        sizes = [(Var(port.param), name) for port, name in named if isinstance(port.param, Extent)]
        refused = (f"{name} < {size.lo} || {name} > {size.hi}" for size, name in sizes)
        flag = layout.port_scope().fresh("refused")
        lines += [
            f"const bool {flag} = {' || '.join(refused)};",
            f"{names[-1]} = {flag} ? {BAD_SIZE} : 0;",
            f"if ({flag}) return;",
        ]
    if shell.awaits_item:
        idle = " && ".join(f"{name}.empty()" for port, name in named if port.is_stream and not port.written)
        why = "// The block starts again, and reads its registers anew, until an item is offered."
        lines += ["#ifdef __SYNTHESIS__", why, f"if ({idle}) return;", "#endif"]
    callee = layout.scope[COPYING if shell.copies else layout.design.top_name]
    lines.append(f"{callee}({', '.join(name for _, name in named)});")
    params = [_outer(port, name, unit) for port, name in zip(shell.arguments, names, strict=True)]
    return Definition(prototype(f"void {layout.name}", params), indented(lines))


def _copying(layout: Layout, unit: Unit) -> list[Definition]:
    """The functions that copy, and then the one that calls them and the kernel."""
    scope, ports, is_top = layout.port_scope(), layout.shell.ports, not layout.shell.has_gate
    names = [scope[port.param] for port in ports]
    lines = layout.interface_pragmas() if is_top else []
    if any(port.streamed for port in ports):
        lines += pragmas.of_region([scope[port.param] for port in ports if port.register])
    movers, passed = [], []
    calls: dict[str, list[str]] = {"load": [], "store": []}
    for position, (port, name) in enumerate(zip(ports, names, strict=True)):
        passed.append(scope.fresh(f"{name}_local") if port.copy else name)
        if not (port.copy and isinstance(port.param, Buffer)):
            continue
        unit.span = port.param.span
        lines += _local(_on_chip(port), passed[-1], layout, unit)
        for verb in port.movers:
            callee, ends = layout.scope[verb, position], [name, passed[-1]][:: 1 if verb == "load" else -1]
            movers.append(_Mover(port, verb == "load", layout, unit).write(callee))
            calls[verb].append(f"{callee}({', '.join([*ends, *(scope[s] for s in sizes_of(port.param))])});")
    lines += [
        *calls["load"],
        f"{layout.scope[layout.design.top_name]}({', '.join(passed)});",
        *calls["store"],
    ]
    params = [_outer(port, name, unit) for port, name in zip(ports, names, strict=True)]
    head = f"void {layout.name}" if is_top else f"static void {layout.scope[COPYING]}"
    return [*movers, Definition(prototype(head, params), indented(lines))]


def _local(buffer: Buffer, name: str, layout: Layout, unit: Unit) -> list[str]:
    large = not layout.takes_stack(buffer)
    unit.needs.update(["large"] * large)
    line = f"{'ALLO_LARGE ' * large}{element_type(buffer, unit)} {name}{dimensions(buffer.shape)};"
    if isinstance(buffer, Stream):
        return [line, pragmas.pragma("stream", f"variable={name}", f"depth={buffer.depth}")]
    return [line, *pragmas.of_storage(buffer, name, is_port=False, vivado=layout.settings.is_vivado_hls)]


class _Mover:
    """Writes the function that copies one argument in or out, an element or a stream's beat a cycle."""

    def __init__(self, port: Port, inward: bool, layout: Layout, unit: Unit) -> None:
        assert port.copy and isinstance(port.param, Buffer)
        self.port, self.pattern, self.array, self.inward, self.unit = (
            port,
            port.copy,
            port.param,
            inward,
            unit,
        )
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
            _outer(self.port, self.far, self.unit),
            declaration(_on_chip(self.port), self.near, self.unit, self.inward),
        ]
        params = [*ends[:: 1 if self.inward else -1], *(self.scalar(size) for size in self.sizes)]
        if self.port.kind != "axis":
            body = self.nest(name, self.move())
        else:
            beat = self.scope.fresh("beat")
            kind = sequence_type(self.port, self.unit).removeprefix("hls::stream<")[:-1]
            step = self.unpack(name, beat) if self.inward else self.pack(name, beat)
            body = self.nest(name, [f"{kind} {beat};", *step])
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
