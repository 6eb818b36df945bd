"""IR functions and statements as C++."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING

from allo_like.analysis.effects import early_exit
from allo_like.errors import InternalError, KernelError
from allo_like.ir.build import bare, negation
from allo_like.ir.expr import Const, Expr
from allo_like.ir.names import Namer
from allo_like.ir.ops import Op
from allo_like.ir.ports import idle_turns, polls, takes_an_item_a_turn
from allo_like.ir.scalars import AlloType
from allo_like.ir.stmt import (
    Assert,
    Block,
    Call,
    Declare,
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
    extent,
)
from allo_like.ir.symbols import UNBOUNDED, Buffer, Lifetime, Parameter, Stream
from allo_like.ir.visit import buffers_in, expressions, loaded_by, loops_in
from hls_backends.rendering import comment
from hls_backends.vitis import pragmas, streams
from hls_backends.vitis.code import BOOL, INT, INT64, Code, Kind, whole
from hls_backends.vitis.declarations import (
    LINE_WIDTH,
    Definition,
    declaration,
    dimensions,
    element_type,
    initialised,
    prototype,
)
from hls_backends.vitis.expressions import Expressions, indented, symbol_type
from hls_backends.vitis.external import calling_body, cpp_of
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.messages import message_call
from hls_backends.vitis.names import Scope, reserved_everywhere
from hls_backends.vitis.shell import lengths
from hls_backends.vitis.temporaries import without_temporaries
from hls_backends.vitis.unit import Unit

if TYPE_CHECKING:
    from allo_like.ir.external import CppFunction


class FunctionWriter:
    def __init__(self, function: Function, layout: Layout, unit: Unit) -> None:
        self._function, self._layout, self._unit = function, layout, unit
        self._scope = Scope(reserved_everywhere(), layout.scope)
        self._exprs = Expressions(unit, self._scope)
        self._labels = Namer()
        self._body = without_temporaries(function.body, layout.returns_value)
        self._inner_loops = {inner for loop in loops_in(self._body) for inner in loops_in(loop.body)}
        self._is_top = function is layout.design.top and not layout.shell.wraps
        self._overlaps = function.concurrent or layout.obstacles.get(function.name, "") is None
        self._draining = "style=flp" * layout.drains
        #: Some call starts only when another has finished, so FIFOs must hold all that passes meanwhile.
        self._waits = any(isinstance(stmt, Call) and stmt.after for stmt in function.body)

    def write(self) -> Definition:
        function, layout = self._function, self._layout
        self._unit.span = function.span
        returned = function.results[0] if layout.returns_value(function.name) else None
        constants = layout.constants[function.name]
        template = ", ".join(map(self._parameter, constants))
        passed = [
            p for p in (*function.signature, *lengths(function)) if p is not returned and p not in constants
        ]
        params = [self._parameter(param) for param in passed]
        result = self._unit.type_of(returned.dtype) if returned else "void"
        head = f"{'static ' * (layout.plain or not self._is_top)}{result} {self._scope[function.name]}"

        self._function_pragmas(passed)
        if (cpp := cpp_of(function)) and (function.is_opaque or not layout.plain):
            self._calling(cpp, returned)
        elif returned:
            self._returning(returned)
        elif function.concurrent:
            self._region()
        else:
            self._block(self._body)
        return Definition(
            f"template <{template}>\n" * bool(constants) + prototype(head, params),
            indented(self._exprs.lines),
        )

    def _emit(self, *lines: str) -> None:
        self._exprs.lines += lines

    def _pragmas(self, *lines: str) -> None:
        if not self._layout.plain:
            self._emit(*lines)

    def _parameter(self, param: Parameter) -> str:
        is_written = isinstance(param, Buffer) and self._layout.is_written(self._function, param)
        return declaration(param, self._scope.declare(param, param.name), self._unit, is_written)

    def _function_pragmas(self, params: list[Parameter]) -> None:
        if self._function.inline and self._function is not self._layout.design.top:
            self._pragmas(pragmas.pragma("inline"))
        if self._is_top:
            self._pragmas(*self._layout.interface_pragmas())
        for param in () if self._is_top else params:
            if isinstance(param, Buffer) and not isinstance(param, Stream):
                # A memory is chosen where the array is declared.
                self._storage_pragmas(replace(param, memory=None), self._scope[param])
        if self._overlaps:
            registers = [self._scope[param] for param in params if param in self._unit.volatile]
            self._pragmas(*pragmas.of_region(registers))
        if obstacle := self._layout.obstacles.get(self._function.name):
            note = (
                f"The HLS tool may refuse this region: {comment(obstacle)}."
                if self._overlaps
                else f"No dataflow: {comment(obstacle)}. The calls run in order, and FIFOs hold all items."
            )
            self._emit(*textwrap.wrap(note, LINE_WIDTH, initial_indent="// ", subsequent_indent="// "))

    def _region(self) -> None:
        """The FIFOs of a test bench's reference have no bound, since a schedule may have deepened them."""
        self._unit.needs.add("processes")
        self._block(tuple(stmt for stmt in self._body if isinstance(stmt, Declare)))
        self._emit("ALLO_REGION;")
        for stmt in self._body:
            if isinstance(stmt, Call):
                self._begin(stmt)
                self._emit(f"ALLO_PROCESS({self._call(stmt).removesuffix(';')});")
            elif isinstance(stmt, Declare) and isinstance(stream := stmt.buffer, Stream):
                self._emit(
                    f"ALLO_DEPTH({self._scope[stream]}, {-1 if self._layout.plain else stream.depth});"
                )
        self._emit("ALLO_JOIN;")

    def _stream_access(self, stmt: Put | Get, item: str) -> None:
        fifo = self._exprs.element(stmt.stream, stmt.index)
        may_wait = self._function.name in self._layout.in_processes
        self._emit(*streams.access(stmt, fifo, item, may_wait, self._scope, self._unit))

    def _storage_pragmas(self, buffer: Buffer, name: str) -> None:
        vivado = self._layout.settings.is_vivado_hls
        self._pragmas(*pragmas.of_storage(buffer, name, is_port=False, vivado=vivado))

    def _returning(self, result: Buffer) -> None:
        match self._body:
            case (*before, Store(value=value) as last) if last.buffer is result:
                if result not in (*buffers_in(before), *loaded_by(value)):
                    self._block(tuple(before))
                    self._begin(last)
                    self._emit(f"return {self._assigned(value, result.dtype)};")
                    return
        self._block((Declare(result, span=result.span), *self._body))
        self._emit(f"return {self._scope[result]};")

    def _calling(self, cpp: CppFunction, returned: Buffer | None) -> None:
        if returned:
            self._declare(returned)
        written = self._layout.effects.of_function(self._function.name)[1]
        self._emit(*calling_body(self._function, cpp, written, self._scope))
        if returned:
            self._emit(f"return {self._scope[returned]};")

    def _begin(self, stmt: Stmt) -> None:
        self._unit.span = stmt.span
        self._exprs.begin(tuple(root for root in expressions(stmt) if not isinstance(root, Const)))

    def _assigned(self, value: Expr, dtype: AlloType) -> Code:
        return self._exprs.assigned(value, self._unit.type_of(dtype))

    def _block(self, block: Block) -> None:
        introduced: Buffer | None = None
        for stmt, following in zip(block, (*block[1:], None), strict=False):
            if isinstance(stmt, Declare) and following and self._initialises(following, stmt.buffer):
                introduced = stmt.buffer
                self._scope.declare(introduced, introduced.name)
                continue
            self._statement(stmt, f"{self._unit.type_of(introduced.dtype)} " if introduced else "")
            introduced = None

    def _nested(self, block: Block) -> list[str]:
        with self._exprs.diverted() as lines:
            self._block(block)
        return indented(lines)

    def _initialises(self, stmt: Stmt, scalar: Buffer) -> bool:
        """Whether the statement is written as `scalar = ...`, and can be its declaration too."""
        if scalar.shape or scalar.lifetime is not Lifetime.LOCAL or scalar in loaded_by(*expressions(stmt)):
            return False
        if isinstance(stmt, Call):
            takes = [isinstance(arg, View) and arg.buffer is scalar for arg in stmt.args]
            return self._layout.returns_value(stmt.callee) and takes[-1] and sum(takes) == 1
        return (isinstance(stmt, Store) and stmt.buffer is scalar) or (
            isinstance(stmt, Get) and stmt.target is scalar and not stmt.moved
        )

    def _statement(self, stmt: Stmt, declaring: str) -> None:
        """`declaring` is the type of the scalar that the statement introduces, if it does."""
        if not isinstance(stmt, While | Print | Assert):
            self._begin(stmt)
        match stmt:
            case Declare():
                self._declare(stmt.buffer)
            case Store():
                self._emit(declaring + self._store(stmt))
            case Put():
                self._stream_access(stmt, self._assigned(stmt.value, stmt.stream.dtype).text)
            case Get():
                self._stream_access(stmt, declaring + self._scope[stmt.target])
            case Call():
                self._emit(declaring + self._call(stmt))
            case For():
                self._for(stmt)
            case While():
                self._while(stmt)
            case If():
                self._if(stmt)
            case Print() | Assert():
                self._simulation_only(stmt)
            case _:
                raise InternalError(f"{type(stmt).__name__} reached the C++ writer; lower it first")

    def _declare(self, buffer: Buffer) -> None:
        if buffer.lifetime is Lifetime.LOCAL:
            name = self._scope.declare(buffer, buffer.name)
            large = not (self._function.name in self._layout.in_processes or self._layout.takes_stack(buffer))
            if large:
                self._unit.needs.add("large")
            self._emit(
                f"{'ALLO_LARGE ' * large}{element_type(buffer, self._unit)} {name}{dimensions(buffer.shape)};"
            )
        elif buffer not in self._layout.at_file_scope:
            self._emit(*initialised(buffer, self._scope.declare(buffer, buffer.name), self._unit))
        if not isinstance(buffer, Stream):
            self._storage_pragmas(buffer, self._scope[buffer])
            if buffer.lifetime is Lifetime.STATEFUL:
                self._pragmas(pragmas.pragma("reset", f"variable={self._scope[buffer]}"))
        elif not self._layout.plain:
            self._emit(
                pragmas.pragma("stream", f"variable={self._scope[buffer]}", f"depth={self._depth(buffer)}")
            )

    def _depth(self, stream: Stream) -> int:
        if self._overlaps and not self._waits:
            return stream.depth
        if stream.capacity == UNBOUNDED:
            why = self._layout.obstacles.get(self._function.name) or "its processes cannot all overlap"
            raise KernelError(
                f"{stream.name} must hold all its items, since {why}, and their number has no bound",
                stream.span,
                remedy="give the loops that write it constant bounds",
            )
        return max(stream.depth, stream.capacity)

    def _store(self, store: Store) -> str:
        value = self._assigned(store.value, store.buffer.dtype)
        target, ctype = self._exprs.element(store.buffer, store.index), self._unit.type_of(store.buffer.dtype)
        if value.parts and ctype != BOOL:
            left, symbol, right = value.parts
            # The ap classes leave `native += ap` to C's own arithmetic, which may overflow.
            overflows = ctype.kind is Kind.NATIVE and right.ctype.kind is Kind.AP
            # Their `&=`, `|=` and `^=` print a warning at each use, unless both sides have one width.
            warns = ctype.kind is Kind.AP and symbol in "&|^" and right.ctype != ctype
            if left.text == target and not (overflows or warns):
                return f"{target} {symbol}= {right};"
        return f"{target} = {value};"

    def _call(self, call: Call) -> str:
        layout, exprs = self._layout, self._exprs
        callee = layout.design.functions[call.callee]
        bound = dict(zip(callee.signature, call.args, strict=True))
        for symbol, array in lengths(callee).items():
            given = callee.views(call)[array]
            bound[symbol] = extent(given.buffer, given.kept[0])
        texts = {
            param: exprs.element(arg.buffer, arg.index)
            if isinstance(arg, View)
            else exprs.assigned(arg, symbol_type(param)).text
            for param, arg in bound.items()
        }
        constants = ", ".join(texts.pop(symbol) for symbol in layout.constants[callee.name])
        assignment = ""
        if layout.returns_value(callee.name):
            target, view = texts.pop(callee.results[0]), callee.views(call)[callee.results[0]]
            if not layout.effects.writes([call]).isdisjoint(loaded_by(*filter(None, view.index))):
                # The callee changes what the subscripts read, and C++ may evaluate them after the call.
                slot = self._scope.fresh("slot")
                self._emit(f"{element_type(view.buffer, self._unit)} &{slot} = {target};")
                target = slot
            assignment = f"{target} = "
        name = self._scope[callee.name] + f"<{constants}>" * bool(constants)
        return f"{assignment}{name}({', '.join(texts.values())});"

    def _for(self, loop: For) -> None:
        exprs, var = self._exprs, loop.var
        ctype = (
            INT if INT.holds(min(loop.start.lo, loop.stop.lo), max(loop.start.hi, loop.stop.hi)) else INT64
        )
        start, read = exprs.assigned(loop.start, ctype), loaded_by(loop.stop)
        if read and (bare(loop.stop).operands or not self._layout.effects.writes(loop.body).isdisjoint(read)):
            stop = exprs.kept(f"{var.name}_end", loop.stop)
        else:
            stop = exprs.value(loop.stop)
        label = self._labels.fresh(f"l_{loop.label * (loop not in self._inner_loops)}_{var.name}")
        exit_test = early_exit(loop, self._layout.effects)
        with exprs.diverted() as body:
            name = self._scope.declare(var, var.name)
            exprs.symbol_types[var] = ctype
            test = exprs.integers.comparison(Op.LT, whole(name, ctype).within(loop.start.lo, ctype.hi), stop)
            self._pragmas(*pragmas.of_loop(loop, may_break=exit_test is not None, style=self._draining))
            if self._layout.overlaps_iterations(loop):
                self._pragmas(pragmas.pragma("dataflow"))
            self._count_step()
            if exit_test is None:
                self._block(loop.body)
            else:
                (guard,) = loop.body
                assert isinstance(guard, If)
                self._break_unless(guard, exit_test)
                self._block(guard.then)
        self._emit(*(f"// pragma {comment(str(mark))}" for mark in loop.pragmas))
        self._emit(f"{label}: for ({ctype} {name} = {start}; {test}; {name}++) {{", *indented(body), "}")

    def _count_step(self) -> None:
        """The reference gives up on inputs for which a kernel may never end."""
        if self._layout.plain and self._layout.may_run_on:
            self._emit("allo::step();")

    def _break_unless(self, stmt: Stmt, condition: Expr) -> None:
        self._begin(stmt)
        self._emit(f"if ({self._exprs.condition(negation(condition))}) break;")

    def _while(self, loop: While) -> None:
        design = self._layout.design
        with self._exprs.diverted() as body:
            if takes_an_item_a_turn(design, loop):
                self._pragmas(pragmas.pragma("pipeline II=1", self._draining))
            self._count_step()
            opening = len(body)
            self._begin(loop)
            condition = self._exprs.condition(loop.condition).text
            if len(body) > opening:
                self._emit(f"if (!({condition})) break;")
                condition = "true"
            self._block(loop.body)
            if polls(design, loop):
                self._emit(f"ALLO_POLL({idle_turns(design)});")
            if self._layout.restarts and self._function is design.top and self._body == (loop,):
                why = "// The block starts again by itself, and then reads its registers anew."
                self._pragmas("#ifdef __SYNTHESIS__", f"break;  {why}", "#endif")
        self._emit(f"{self._labels.fresh('l_while')}: while ({condition}) {{", *indented(body), "}")

    def _if(self, stmt: If) -> None:
        if not stmt.then:
            condition = self._exprs.condition(negation(stmt.condition))
            self._emit(f"if ({condition}) {{", *self._nested(stmt.otherwise), "}")
            return
        condition = self._exprs.condition(stmt.condition)
        self._emit(f"if ({condition}) {{", *self._nested(stmt.then))
        with self._exprs.diverted() as otherwise:
            self._block(stmt.otherwise)
        if len(stmt.otherwise) == 1 and otherwise and otherwise[0].startswith("if ("):
            self._emit(f"}} else {otherwise[0]}", *otherwise[1:])
        else:
            self._emit(*(["} else {", *indented(otherwise)] if otherwise else []), "}")

    def _simulation_only(self, stmt: Print | Assert) -> None:
        if isinstance(stmt, Print) and self._layout.plain:
            return
        self._emit("#ifndef __SYNTHESIS__")
        self._begin(stmt)
        self._emit(f"{message_call(stmt, self._exprs, self._unit)};", "#endif")
