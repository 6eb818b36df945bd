"""A user's C++ or Verilog, which takes the place of a function's body."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from allo_like.ir.scalars import AlloType


@dataclass(frozen=True)
class CppParameter:
    name: str
    #: With no typedef or macro left in it.
    ctype: str
    dtype: AlloType
    #: `None` for a pointer, which takes an array of any shape.
    shape: tuple[int, ...] | None
    #: The function may change the caller's value.
    writes: bool


@dataclass(frozen=True)
class CppFunction:
    name: str
    file: str
    #: The file, with the user's own headers pasted in.
    text: str = field(repr=False)
    params: tuple[CppParameter, ...]
    returns: CppParameter | None
    #: The headers of the ap classes are on the include path.
    link_hls: bool

    @property
    def signature(self) -> tuple[CppParameter, ...]:
        """Lines up with the signature of the IR's function."""
        return (*self.params, self.returns) if self.returns else self.params

    @property
    def vendor_headers(self) -> list[str]:
        return re.findall(r'^\s*#\s*include\s*["<]((?:ap|hls)_\w+\.h)[">]', self.text, re.MULTILINE)


@dataclass(frozen=True)
class VerilogPin:
    """A whole operand, in row-major order with the first element in the low bits."""

    name: str
    width: int
    #: The operand's place in the function's signature.
    position: int


@dataclass(frozen=True)
class VerilogModule:
    """A pipeline that takes inputs in every cycle, never stalls, and answers `latency` edges later."""

    name: str
    file: str
    text: str = field(repr=False)
    latency: int
    inputs: tuple[VerilogPin, ...]
    outputs: tuple[VerilogPin, ...]


@dataclass(frozen=True)
class External:
    """A target that has no implementation here compiles the function's body."""

    cpp: CppFunction | None = None
    verilog: VerilogModule | None = None
    #: There is no body: the C++ is the only definition.
    opaque: bool = False
    #: The Verilog has state and ready/valid pins. Its `latency` is the most cycles between two transfers.
    is_process: bool = False
