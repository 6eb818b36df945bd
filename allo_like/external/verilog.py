"""What intrinsics and processes ask of a user's Verilog."""

import re

from allo_like.errors import ConfigError, Span
from allo_like.external.cpp import File, read_source
from allo_like.ir.external import VerilogModule


def read_module(file: File, top: str) -> tuple[str, str]:
    """The name and the text of a file that defines the module."""
    path, text = read_source(file)
    plain = isinstance(top, str) and re.fullmatch(r"[A-Za-z_]\w*", top, re.ASCII)
    if not plain or not re.search(rf"\bmodule\s+{top}\b", text):
        raise ConfigError(f"{path} does not define a module {top}", remedy="`top` names the module")
    return path.name, text


def check_pin_names(module: VerilogModule, span: Span) -> None:
    names = ["clk", *(pin.name for pin in (*module.inputs, *module.outputs))]
    for name in names:
        if names.count(name) > 1 or not name.isascii():
            raise ConfigError(f"a pin of {module.name} cannot be called {name}", span, remedy="rename it")
