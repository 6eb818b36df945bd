"""`allo.Intrinsic`: an instruction, with a kernel for its meaning and the user's code for its hardware."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from allo_like.analysis.effects import Effects
from allo_like.analysis.operands import needs_old_value
from allo_like.customize import customize
from allo_like.errors import ConfigError, KernelError
from allo_like.external.callable import CallableImport
from allo_like.external.cpp import File, read_function
from allo_like.external.verilog import check_pin_names, read_module
from allo_like.frontend.values import Shape, type_text
from allo_like.ir.external import CppFunction, External, VerilogModule, VerilogPin
from allo_like.ir.scalars import MAX_BITS, AlloType, FixedType
from allo_like.ir.stmt import Call, Design, Function, Print
from allo_like.ir.substitute import inline_calls
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Stream
from allo_like.ir.visit import buffers_in, walk

#: Of all the operands of a Verilog module together, since each element has wires of its own.
_MOST_ELEMENTS = 4096
_LONGEST_LATENCY = 256


class Intrinsic(CallableImport):
    """`s.tensorize` puts it in the place of a nest, and a kernel may call it like a function.

    The interpreter and the CPU run `kernel`. The function `top` of the file `cpp` takes its place in the
    HLS targets, and the module `top` of the file `verilog`, which answers after `latency` clock edges, in
    the Verilog target. `top` is the kernel's name unless it is given.
    """

    def __init__(
        self,
        kernel: Callable[..., Any] | str,
        verilog: File | None = None,
        cpp: File | None = None,
        top: str | None = None,
        *,
        latency: int | None = None,
        include_paths: Sequence[File] | None = None,
        instantiate: Sequence[Any] | None = None,
        global_vars: Mapping[str, Any] | None = None,
    ) -> None:
        design = customize(kernel, instantiate=instantiate, global_vars=global_vars).design
        function = _self_contained(design)
        given = {
            "verilog": verilog,
            "cpp": cpp,
            "top": top,
            "latency": latency,
            "include_paths": include_paths,
            "instantiate": instantiate,
        }
        self._options = {key: _plain(value) for key, value in given.items() if value is not None}
        super().__init__(function.name, tuple(param.name for param in function.params))
        top = top or function.name
        if (verilog is None) != (latency is None):
            raise ConfigError(
                "`verilog` and `latency` go together",
                remedy="the latency counts the clock edges from the module's inputs to its outputs",
            )
        code = None if cpp is None else read_function(top, cpp, include_paths, link_hls=True)
        if code:
            _require_same_signature(design, code)
        module = None if verilog is None else _verilog_module(design, top, verilog, latency)
        self.function = replace(function, external=External(code, module) if code or module else None)

    def __repr__(self) -> str:
        """As a schedule's script recreates it."""
        options = "".join(f", {key}={value!r}" for key, value in self._options.items())
        return f"allo.Intrinsic({self.name}{options})"

    def function_for(self, shapes: tuple[Shape, ...]) -> Function:
        return self.function


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _self_contained(design: Design) -> Function:
    function = replace(design.top, body=inline_calls(design, design.top.body))
    buffers = [*(p for p in function.signature if isinstance(p, Buffer)), *buffers_in(function.body)]
    problems = [
        *((f"{b.name} is stateful", b.span) for b in buffers if b.lifetime is Lifetime.STATEFUL),
        *((f"{b.name} is a stream", b.span) for b in buffers if isinstance(b, Stream)),
        *((f"{b.name} has a run-time length", b.span) for b in buffers if b.dynamic),
        *(("it prints", s.span) for s in walk(function.body) if isinstance(s, Print)),
        *(
            (f"it calls {s.callee}, which is external", s.span)
            for s in walk(function.body)
            if isinstance(s, Call)
        ),
    ]
    if Effects(design).writes(design.top.body).isdisjoint(function.signature):
        problems.append(("it returns nothing and writes no argument", function.span))
    for problem, span in problems:
        raise KernelError(
            f"{function.name} cannot be an intrinsic: {problem}",
            span,
            remedy="an intrinsic only computes outputs from inputs, all of fixed sizes",
        )
    return function


def _shape(param: Parameter) -> Shape:
    return param.shape if isinstance(param, Buffer) else ()


def _layout(dtype: AlloType) -> object:
    """A fixed-point type's modes act in conversions to it, and not where a value is passed on."""
    return (dtype.bits, dtype.fracs, dtype.signed) if isinstance(dtype, FixedType) else dtype


def _require_same_signature(design: Design, cpp: CppFunction) -> None:
    function, written = design.top, Effects(design).writes(design.top.body)

    def refusal(problem: str) -> ConfigError:
        return ConfigError(
            f"{cpp.name} in {cpp.file} does not fit the kernel {function.name}: {problem}",
            function.span,
            remedy="declare the kernel's parameters, then its results; a scalar result may be returned",
        )

    if len(cpp.signature) != len(function.signature):
        raise refusal(f"it has {len(cpp.signature)} parameters and results, not {len(function.signature)}")
    for ours, theirs in zip(function.signature, cpp.signature, strict=True):
        takes_any = theirs.shape is None and isinstance(ours, Buffer)
        if _layout(ours.dtype) != _layout(theirs.dtype) or not (takes_any or theirs.shape == _shape(ours)):
            declared = (
                f"a pointer to {theirs.dtype}"
                if theirs.shape is None
                else type_text(theirs.dtype, theirs.shape)
            )
            raise refusal(f"{theirs.name} is {declared}, not {type_text(ours.dtype, _shape(ours))}")
        if ours in written and not theirs.writes:
            raise refusal(f"it cannot write {theirs.name}, as the kernel does")
        if theirs is cpp.returns and ours not in function.results:
            raise refusal("it returns a value, and the kernel does not")


def _verilog_module(design: Design, top: str, file: File, latency: object) -> VerilogModule:
    function, written = design.top, Effects(design).writes(design.top.body)
    name, text = read_module(file, top)
    if not isinstance(latency, int) or not 0 <= latency <= _LONGEST_LATENCY:
        raise ConfigError(
            f"the latency is a number of clock edges from 0 to {_LONGEST_LATENCY}, not {latency!r}"
        )
    inputs, outputs = [], []
    for position, param in enumerate(function.signature):
        pin = VerilogPin(param.name, math.prod(_shape(param)) * param.dtype.bits, position)
        if param not in written:
            inputs.append(pin)
        elif isinstance(param, Buffer) and needs_old_value(design, param):
            inputs.append(pin)
            outputs.append(replace(pin, name=f"{param.name}_out"))
        else:
            outputs.append(pin)
    module = VerilogModule(top, name, text, latency, tuple(inputs), tuple(outputs))
    check_pin_names(module, function.span)
    elements = sum(math.prod(_shape(param)) for param in function.signature)
    if elements > _MOST_ELEMENTS or max(sum(p.width for p in pins) for pins in (inputs, outputs)) > MAX_BITS:
        raise ConfigError(
            f"the operands of {top} are too large for pins: the limits are {_MOST_ELEMENTS} elements, "
            f"and {MAX_BITS} bits each way",
            function.span,
            remedy="give the intrinsic a smaller tile",
        )
    return module
