"""Number formats by layer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from allo_like.errors import ConfigError, Span
from allo_like.frontend.conversions import convert, truth
from allo_like.ir.expr import Expr
from allo_like.ir.scalars import BOOL, AlloType, FixedType, Float, IntegerType, Struct
from allo_like.networks.graph import Data, Graph, Node
from allo_like.networks.operators import OPERATORS, Family
from allo_like.runtime.raw import user_dtype

_EDGES = ("inputs", "outputs")
#: Allo's names for kinds that have others here.
_ALIASES = {"cat": "concat", "view": "reshape", "permute": "transpose", "repeat": "tile", "getitem": "sliced"}
#: Allo takes formats for these, which are no nodes here.
_ABSENT = ("dropout", "contiguous", "ones", "zeros")


@dataclass(frozen=True)
class Format:
    """The types of a layer's operands, of its weights and of its result."""

    x: AlloType
    w: AlloType
    out: AlloType

    @property
    def is_integer(self) -> bool:
        return isinstance(self.x, IntegerType) and isinstance(self.w, IntegerType)


def _paths(name: str) -> Iterator[str]:
    """A layer's name and those of the modules around it, innermost first, with dots or with underscores."""
    while name:
        yield from (name, name.replace(".", "_"))
        name = name.rpartition(".")[0]


def _kind(name: str) -> str:
    plain = re.sub(r"(?<=gelu)_tanh|_|[123]d$", "", name.lower())
    return _ALIASES.get(plain, plain)


def _format(key: str, given: object) -> Format:
    listed = list(given) if isinstance(given, list | tuple) else [given] * 3
    types = [t for t in listed if isinstance(t, AlloType) and not isinstance(t, Struct) and 1 < t.bits <= 64]
    if len(types) != 3 or len(listed) != 3:
        raise ConfigError(
            f"op_dtypes[{key!r}] is {given!r}",
            remedy="give a type of 2 to 64 bits such as Fixed(16, 8), or three: [inputs, weights, result]",
        )
    return Format(*types)


class Formats:
    """What `op_dtypes` says of each node: by its name, else by its kind, else by default."""

    def __init__(self, graph: Graph, op_dtypes: object) -> None:
        given = {} if op_dtypes is None else op_dtypes
        if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
            raise ConfigError(f"op_dtypes is a dict from names to types, not {op_dtypes!r}")
        formats = {key: _format(key, value) for key, value in given.items()}
        self._default = formats.pop("default", None)
        self._edges = {key: formats.pop(key).x for key in _EDGES if key in formats}
        names = list(dict.fromkeys(node.origin.name for node in graph.nodes))
        paths, kinds = {path for name in names for path in _paths(name)}, {*map(_kind, OPERATORS), *_ABSENT}
        self._names = formats
        self._kinds = {_kind(key): format for key, format in formats.items() if _kind(key) in kinds}
        if unknown := [key for key in formats if key not in paths and _kind(key) not in kinds]:
            raise ConfigError(
                f"op_dtypes names {unknown[0]!r}, which is neither a layer nor a kind of layer",
                remedy=f"use default, inputs, outputs, a kind such as linear, or one of: {', '.join(names)}",
            )

    def of(self, node: Node) -> Format | None:
        """None leaves the model's own types. A view keeps its operand's, unless its kind is named."""
        kind = "linear" if node.op == "matmul" and node.operands[1].value is not None else node.op
        kind = node.part_of or kind
        by_kind = self._kinds.get(_kind(kind)) or self._kinds.get(_kind(node.op))
        if node.family is Family.VIEW and node.operands[0].value is None:
            return by_kind
        around = map(self._names.get, _paths(node.origin.name))
        return next(filter(None, around), by_kind or self._default)

    def at_edge(self, edge: str, quantized: bool) -> AlloType | None:
        """Of the inputs or the outputs. A caller does not know the scales of quantised ones."""
        dtype = self._edges.get(edge)
        if quantized and isinstance(dtype, IntegerType):
            raise ConfigError(
                f"the {edge} of a calibrated network cannot be {dtype}: no caller would know their scale",
                remedy="give them a fixed-point or a float type",
            )
        default = getattr(self._default, "x" if edge == "inputs" else "out", None)
        return dtype or (None if quantized and isinstance(default, IntegerType) else default)


def nearest(value: object, dtype: AlloType, span: Span) -> Expr:
    """A real number in a layer's format. It rounds and saturates, unless the type has modes of its own."""
    if isinstance(dtype, Float):
        return convert(value, dtype, span)
    rounding, overflow = (dtype.rounding, dtype.overflow) if isinstance(dtype, FixedType) else (None, "wrap")
    return convert(value, dtype, span, rounding or "half_up", "saturate" if overflow == "wrap" else overflow)


def as_model_does(value: object, dtype: AlloType, span: Span) -> Expr:
    """The conversion to an integer or a boolean type of the model's own."""
    return convert(truth(value, span) if dtype == BOOL else value, dtype, span)


def rounded(data: Data, dtype: AlloType) -> Data:
    """The nearest values of the type."""
    if isinstance(dtype, Float) or (data.dtype.kind in "biu" and isinstance(dtype, IntegerType)):
        with np.errstate(over="ignore"):
            return data.astype(user_dtype(dtype), copy=False)
    steps = np.rint(
        np.ldexp(np.nan_to_num(data.astype(np.float64), posinf=2.0**99, neginf=-(2.0**99)), dtype.fracs)
    )
    highest = dtype.hi if float(dtype.hi) == dtype.hi else np.nextafter(float(dtype.hi), 0)
    return np.asarray(np.ldexp(np.clip(steps, dtype.lo, highest), -dtype.fracs)).astype(user_dtype(dtype))
