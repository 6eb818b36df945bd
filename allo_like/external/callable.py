"""What IP modules and intrinsics share: Python can call them, through the CPU target."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from allo_like.errors import SimulationError
from allo_like.frontend.imported import Imported
from allo_like.ir.stmt import Design, Function
from allo_like.targets import BuildOptions, back_end

if TYPE_CHECKING:
    from allo_like.runtime.module import Module


class CallableImport(Imported):
    def __init__(self, name: str, param_names: tuple[str, ...]) -> None:
        self.name, self.param_names = name, param_names
        self._modules: dict[Function, Module] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = self.in_order(args, kwargs)
        if given is None:
            raise SimulationError(f"{self.name} is given the wrong arguments", remedy=self.usage)
        function = self.function_for(tuple(getattr(value, "shape", ()) for value in given))
        if function not in self._modules:
            design = Design({function.name: function}, function.name)
            self._modules[function] = back_end("llvm")(design, BuildOptions())
        return self._modules[function](*given)
