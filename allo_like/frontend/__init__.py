"""The front end: typed Python to the loop IR, in one walk over the syntax tree."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from allo_like.errors import KernelError
from allo_like.frontend.functions import compile_function
from allo_like.frontend.instances import Program, unwrapped
from allo_like.frontend.scopes import Surroundings
from allo_like.frontend.text import define
from allo_like.frontend.values import describe
from allo_like.ir.stmt import Design

__all__ = ["elaborate"]

#: They stand on schedules, a later phase, and most programs need none of them.
_IMPORTERS = ("from_onnx", "from_pytorch", "read_onnx", "read_pytorch")


def __getattr__(name: str) -> Any:
    if name in _IMPORTERS:
        return getattr(import_module("allo_like.networks.entry"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def elaborate(
    kernel: object,
    instantiate: Sequence[object] | None = None,
    global_vars: Mapping[str, object] | None = None,
) -> Design:
    """The design whose top is `kernel`: a function, or source text whose last function is meant.

    `instantiate` gives a template its arguments. `global_vars` gives or overrides free names.
    """
    if not isinstance(instantiate, list | tuple | None) or not isinstance(global_vars, Mapping | None):
        raise KernelError("`instantiate` is a list of template arguments, and `global_vars` is a dict")
    try:
        return _elaborate(kernel, instantiate, global_vars or {})
    except RecursionError:
        cause = "the kernel's expressions, blocks or calls are nested too deeply"
        raise KernelError(
            cause, remedy="name the parts of a long expression; use a table for a long `elif`"
        ) from None


def _elaborate(
    kernel: object, instantiate: Sequence[object] | None, global_vars: Mapping[str, object]
) -> Design:
    if isinstance(kernel, str):
        kernel = define(kernel, global_vars)
    function, _ = unwrapped(kernel)
    if function is None:
        raise KernelError(f"a kernel is a function or its source text, not {describe(kernel)}")
    program = Program(Surroundings(function, global_vars), compile_function)
    callee = program.callee(kernel)
    assert callee
    definition = callee.definition
    span = definition.source.span(definition.node)
    arguments = (instantiate or callee.arguments or ()) if definition.bounds else ()
    return program.design(program.function(program.instance(definition, arguments, "", span), (), span))
