"""`allo.IPModule`: a C++ function that Python and kernels can call."""

from __future__ import annotations

from collections.abc import Sequence

from allo_like.errors import GENERATED, ConfigError
from allo_like.external.callable import CallableImport
from allo_like.external.cpp import File, read_function
from allo_like.frontend.values import Shape
from allo_like.ir.external import External
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer, Symbol


class IPModule(CallableImport):
    """The function `top` of the file `impl`. It must keep no state from one call to the next.

    The compiler knows only its declaration, so it takes every array that is not `const` as read and written.
    """

    def __init__(
        self, top: str, impl: File, include_paths: Sequence[File] | None = None, link_hls: bool = True
    ) -> None:
        self._cpp = cpp = read_function(top, impl, include_paths, link_hls)
        for param in cpp.params:
            if param.writes and param.shape == ():
                raise ConfigError(
                    f"cannot call {top}: it may assign the scalar {param.name}",
                    remedy=f"return the value, or declare it as `{param.ctype} {param.name}[1]`",
                )
        super().__init__(top, tuple(param.name for param in cpp.params))
        self._functions: dict[tuple[Shape, ...], Function] = {}

    def __repr__(self) -> str:
        return f"allo.IPModule({self.name!r}, {self._cpp.file!r})"

    def function_for(self, shapes: tuple[Shape, ...]) -> Function:
        cpp = self._cpp
        key = tuple(
            given if p.shape is None else p.shape for p, given in zip(cpp.params, shapes, strict=True)
        )
        if key not in self._functions:
            params = tuple(
                Symbol(p.name, p.dtype, GENERATED)
                if p.shape == ()
                else Buffer(p.name, p.dtype, shape, GENERATED)
                for p, shape in zip(cpp.params, key, strict=True)
            )
            results = (Buffer("result", cpp.returns.dtype, (), GENERATED),) if cpp.returns else ()
            external = External(cpp, opaque=True)
            self._functions[key] = Function(self.name, params, results, (), GENERATED, external=external)
        return self._functions[key]
