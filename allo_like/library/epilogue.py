"""What `systolic_gemm` does to each sum on its way out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from allo_like.errors import ConfigError
from allo_like.frontend import elaborate
from allo_like.frontend.text import define
from allo_like.ir.scalars import AlloType, Int, Struct
from allo_like.ir.sizes import Size
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Symbol
from allo_like.ir.types import int8, int32
from allo_like.library.quantize import requantize

_OPERANDS = ("A", "B", "C")


@dataclass(frozen=True)
class Epilogue:
    """A kernel of scalars, from a sum to an element of C.

    Each of its other parameters becomes an argument of the product: an array with a value for each column
    or, if it is named in `scalars`, one value for all.
    """

    kernel: Callable[..., Any]
    scalars: Sequence[str] = ()

    @cached_property
    def _function(self) -> Function:
        function = elaborate(self.kernel).top
        names = [param.name for param in function.params]
        results = [result.shape for result in function.results]
        if not names or results != [()] or not all(isinstance(param, Symbol) for param in function.params):
            raise ConfigError(
                "an epilogue takes the sum and other scalars, and returns one scalar", function.span
            )
        if unknown := [name for name in self.scalars if name not in names[1:]]:
            raise ConfigError(
                f"{unknown[0]!r} is not a parameter of {function.name} after the sum", function.span
            )
        if taken := [name for name in names[1:] if name in _OPERANDS or name.startswith("gemm_")]:
            raise ConfigError(
                f"the product already uses the name {taken[0]}", function.span, remedy="rename it"
            )
        return function

    @property
    def out(self) -> AlloType:
        return self._function.results[0].dtype

    @property
    def fields(self) -> dict[str, AlloType]:
        return {param.name: param.dtype for param in self._function.params[1:]}

    def finisher(self, acc: AlloType, columns: int | Size) -> Callable[..., Any]:
        """The kernel `(total, channels, n)`."""
        values = "".join(f", channels[n][{name!r}]" for name in self.fields)
        text = f"""
        def finish(total: acc, channels: channel[N], n: index) -> out:
            return epilogue(total{values})
        """
        return _defined(text, acc=acc, channel=self.channel, N=columns, out=self.out, epilogue=self.kernel)

    @property
    def channel(self) -> AlloType:
        return Struct(self.fields) if self.fields else int8

    def around(self, array: Callable[..., Any], dtype: AlloType, *sizes: int | Size) -> Callable[..., Any]:
        """The top function, which gathers each column's values and then runs the region `array`."""
        shapes = {name: "" if name in self.scalars else "[gemm_n]" for name in self.fields}
        params = "".join(f", {name}: gemm_fields[{name!r}]{shape}" for name, shape in shapes.items())
        values = ", ".join(
            f"{name!r}: {name}{'[gemm_column]' * bool(shape)}" for name, shape in shapes.items()
        )
        text = f"""
        def systolic_gemm(
            A: gemm_in[gemm_m, gemm_k], B: gemm_in[gemm_k, gemm_n], C: gemm_out[gemm_m, gemm_n]{params}
        ):
            gemm_channels: gemm_channel[gemm_n]
            for gemm_column in range(gemm_n):
                gemm_channels[gemm_column] = {{{values}}}
            gemm_array(A, B, C, gemm_channels)
        """
        names = dict(zip("mnk", sizes, strict=True))
        known = {
            **names,
            "in": dtype,
            "out": self.out,
            "fields": self.fields,
            "channel": self.channel,
            "array": array,
        }
        return _defined(text, **{f"gemm_{name}": value for name, value in known.items()})


def _defined(text: str, **names: object) -> Callable[..., Any]:
    function = define(text, names)
    assert callable(function)
    return function


def requantizer(out: AlloType = int8, acc: AlloType = int32, bits: int = 16) -> Epilogue:
    """`requantize` as an epilogue: `bias`, `multiplier` and `shift` for each column, and one `zero_point`."""
    return Epilogue(requantize[acc, Int(bits), out], scalars=["zero_point"])
