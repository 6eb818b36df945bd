"""`print` and `assert`, which act in simulation only."""

from __future__ import annotations

from allo_like.ir.expr import Expr
from allo_like.ir.scalars import AlloType, IntegerType, integer
from allo_like.ir.stmt import Assert, Print
from hls_backends.vitis.code import BOOL, Code
from hls_backends.vitis.expressions import Expressions
from hls_backends.vitis.unit import Unit


def message_call(stmt: Print | Assert, exprs: Expressions, unit: Unit) -> Code:
    if isinstance(stmt, Assert):
        return unit.helper("check", BOOL, exprs.condition(stmt.condition), unit.site(stmt))
    parts = [
        _string_literal(part) if isinstance(part, str) else exprs.typed(part, _printed_type(part))
        for part in stmt.parts
    ]
    site = unit.site(stmt, tuple(_printed_type(part) for part in stmt.parts if isinstance(part, Expr)))
    return unit.helper("print", BOOL, site, *parts)


def _string_literal(text: str) -> str:
    """Octal escapes end after three digits, and an escaped `?` starts no trigraph."""
    spelt = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?"}
    data = text.encode(errors="replace")
    return '"' + "".join(spelt.get(b, chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in data) + '"'


def _printed_type(value: Expr) -> AlloType:
    """Spares a computed integer the ap classes."""
    if isinstance(value.dtype, IntegerType):
        plain = (integer(bits, True) for bits in (32, 64))
        return next((dtype for dtype in plain if value.fits(dtype)), value.dtype)
    return value.dtype
