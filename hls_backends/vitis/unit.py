"""What the functions of one C++ file have in common: the headers and helpers they need, and their checks."""

from __future__ import annotations

from dataclasses import dataclass, field

from allo_like.errors import GENERATED, KernelError, Span
from allo_like.ir.expr import Operation
from allo_like.ir.scalars import AlloType, Axis
from allo_like.ir.stmt import Assert, Print
from allo_like.ir.symbols import Buffer, Parameter
from hls_backends.vitis.code import Code, CType, Kind, call, ctype_of


@dataclass(frozen=True)
class Site:
    """A place where a simulation can fault or print. The C++ names it by its number."""

    node: Operation | Assert | Print
    span: Span
    #: For a print: the type in which each value arrives.
    types: tuple[AlloType, ...] = ()


@dataclass
class Unit:
    #: The widest `ap_int` that the vendor's tool takes.
    width_limit: int
    #: The parameters that are one row in C++, whatever their dimensions.
    flat: frozenset[Buffer] = frozenset()
    #: The parameters that are registers of the host's.
    volatile: frozenset[Parameter] = frozenset()
    #: Headers, and sections of the support header.
    needs: set[str] = field(default_factory=set)
    widest: int = 0
    sites: list[Site] = field(default_factory=list)
    #: The streams whose items are `ap_axiu` beats.
    beats: dict[Buffer, Axis] = field(default_factory=dict)
    #: The statement being written.
    span: Span = GENERATED

    def use(self, ctype: CType) -> CType:
        if ctype.kind in (Kind.AP, Kind.FIXED):
            self.needs.add("ap_int.h" if ctype.kind is Kind.AP else "ap_fixed.h")
            self.widest = max(self.widest, ctype.bits)
            if ctype.bits > self.width_limit:
                raise KernelError(
                    f"this needs a number of {ctype.bits} bits, and the HLS tool takes {self.width_limit}",
                    self.span,
                    remedy="keep the value in an array of narrower words",
                )
        elif ctype.kind is Kind.FLOAT and ctype.bits == 16:
            self.needs.add("narrow_floats")
        return ctype

    def type_of(self, dtype: AlloType) -> CType:
        return self.use(ctype_of(dtype))

    def helper(self, name: str, ctype: CType, *args: object) -> Code:
        """A call of a function of the support header. `name` may end in template arguments."""
        self.needs.add(name.partition("<")[0])
        return call(f"allo::{name}", self.use(ctype), *args)

    def site(self, node: Operation | Assert | Print, types: tuple[AlloType, ...] = ()) -> int:
        self.sites.append(Site(node, self.span if node.span == GENERATED else node.span, types))
        return len(self.sites)
