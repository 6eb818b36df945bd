"""Kernels that are given as source text."""

import __future__

import ast
import builtins
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from allo_like.errors import KernelError
from allo_like.frontend.constants import python_failure
from allo_like.frontend.source import TEXT_FILE, TEXT_GLOBAL, parse, syntax_error
from allo_like.ir import types


def define(text: str, global_vars: Mapping[str, object]) -> object:
    """Runs the text as a module that already has `allo` and the types. Its last function is the kernel."""
    text = textwrap.dedent(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    source, tree = parse(TEXT_FILE, text)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise KernelError("the source defines no function", remedy="pass a function, or text with a `def`")
    names: dict[str, Any] = {name: getattr(types, name) for name in types.__all__}
    names |= {"allo": sys.modules["allo_like"], **global_vars, TEXT_GLOBAL: text, "__name__": "__kernel__"}
    names["__builtins__"] = {**vars(builtins), "__import__": _import}
    for node in tree.body:
        # Annotations are left for the front end, which reports their faults at their own place.
        flags = __future__.annotations.compiler_flag
        try:
            exec(compile(ast.Module([node], []), TEXT_FILE, "exec", flags, dont_inherit=True), names)
        except SyntaxError as error:
            raise syntax_error(error, source) from None
        except Exception as error:
            raise python_failure(error, source.span(node)) from error
    return names.get(functions[-1].name)


def _import(name: str, *args: Any, **kwargs: Any) -> object:
    package, dot, rest = name.partition(".")
    return builtins.__import__(f"allo_like{dot}{rest}" if package == "allo" else name, *args, **kwargs)
