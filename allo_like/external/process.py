"""`allo.Process`: a user's Verilog module with state and ready/valid pins, and a kernel that models it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from allo_like.customize import customize
from allo_like.errors import ConfigError, KernelError, Span
from allo_like.external.callable import CallableImport
from allo_like.external.cpp import File
from allo_like.external.verilog import check_pin_names, read_module
from allo_like.frontend.values import Shape
from allo_like.ir.external import External, VerilogModule, VerilogPin
from allo_like.ir.ports import is_endless, ports_of
from allo_like.ir.stmt import Call, Design, Function
from allo_like.ir.substitute import inline_calls
from allo_like.ir.symbols import Lifetime, Stream, Symbol
from allo_like.ir.visit import declared_in, walk


class Process(CallableImport):
    """A kernel calls it like a function, with streams and scalars. The call never returns.

    The module `top` of the file `verilog` stands in the Verilog target, and all others run `model`, which
    has a `while True`. A simulation takes the module to be idle after `patience` cycles with no transfer.
    """

    def __init__(
        self,
        model: Callable[..., Any] | str,
        verilog: File,
        top: str | None = None,
        *,
        patience: int = 256,
        instantiate: Sequence[Any] | None = None,
        global_vars: Mapping[str, Any] | None = None,
    ) -> None:
        design = customize(model, instantiate=instantiate, global_vars=global_vars).design
        function = replace(design.top, body=inline_calls(design, design.top.body))
        super().__init__(function.name, tuple(param.name for param in function.params))
        for problem, span, remedy in _problems(function):
            raise KernelError(f"{function.name} cannot model a process: {problem}", span, remedy=remedy)
        if not isinstance(patience, int) or patience < 1:
            raise ConfigError(f"patience is a number of cycles from 1 up, not {patience!r}")
        top = top or function.name
        file, text = read_module(verilog, top)
        module = VerilogModule(top, file, text, patience, *_pins(design))
        check_pin_names(module, function.span)
        self.function = replace(function, external=External(verilog=module, is_process=True))

    def function_for(self, shapes: tuple[Shape, ...]) -> Function:
        return self.function


def _problems(function: Function) -> Iterator[tuple[str, Span, str]]:
    for param in function.signature:
        is_stream = isinstance(param, Stream) and not param.shape and not param.register
        if not (is_stream or isinstance(param, Symbol)):
            yield f"{param.name} is no single stream or scalar", param.span, "pass its values in a stream"
    for buffer in declared_in(function.body):
        if buffer.lifetime is Lifetime.STATEFUL:
            yield f"{buffer.name} is Stateful", buffer.span, "make it a plain local, before the `while True`"
    for call in (stmt for stmt in walk(function.body) if isinstance(stmt, Call)):
        yield f"it calls {call.callee}, which is external", call.span, "write that part in the model itself"
    if not any(map(is_endless, function.body)):
        yield "it ends, and a module does not", function.span, "put its work in a `while True`"


def _pins(design: Design) -> tuple[tuple[VerilogPin, ...], tuple[VerilogPin, ...]]:
    """The inputs and the outputs."""
    ports = ports_of(design)
    inputs, outputs = [VerilogPin("rst", 1, -1)], list[VerilogPin]()
    for position, param in enumerate(design.top.params):
        if not isinstance(param, Stream):
            inputs.append(VerilogPin(param.name, param.dtype.bits, position))
            continue
        along, against = (outputs, inputs) if ports[param] else (inputs, outputs)
        along.append(VerilogPin(f"{param.name}_data", param.dtype.bits, position))
        along.append(VerilogPin(f"{param.name}_valid", 1, position))
        against.append(VerilogPin(f"{param.name}_ready", 1, position))
    return tuple(inputs), tuple(outputs)
