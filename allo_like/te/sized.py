"""A module whose sizes come from the arguments of each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from allo_like.errors import SimulationError
from allo_like.te.expr import Var
from allo_like.te.position import caller
from allo_like.te.signature import Signature, Sizes, size_value

if TYPE_CHECKING:
    from allo_like.runtime.module import Module


class SizedModule:
    """Builds once for each set of sizes. Its attributes, such as `cycles`, are those of the last call's."""

    def __init__(self, signature: Signature, given: Sizes, build: Callable[[Sizes], Module]) -> None:
        self._signature, self._given, self._build = signature, given, build
        self._open = signature.open(given)
        told = {size for arg in signature.args for size in ((arg,) if isinstance(arg, Var) else arg.shape)}
        signature.require_bound(
            [size for size in self._open if size not in told],
            "and it is neither an argument nor an extent of one",
        )
        self._last: Module | None = None
        #: The modules built so far, by the values of the sizes that were left open.
        self.modules: dict[tuple[int, ...], Module] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        sizes: dict[Var, int] = {}
        for size, value in self._evidence(args, kwargs):
            # The built module checks every shape, and so reports two arguments that disagree.
            sizes.setdefault(size, value)
        key = tuple(sizes[size] for size in self._open)
        if key not in self.modules:
            self.modules[key] = self._build({**sizes, **self._given})
        self._last = self.modules[key]
        return self._last(*args, **kwargs)

    def _evidence(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[Var, int]]:
        signature, unknown = self._signature, set(self._open)
        given = kwargs | dict(zip(signature.args.values(), args, strict=False))
        for arg, name in signature.args.items():
            if name not in given:
                remedy = f"call it as {signature.name}({', '.join(signature.args.values())})"
                raise SimulationError(f"{signature.name} is missing {name}", caller(), remedy=remedy)
            if isinstance(arg, Var):
                if arg in unknown:
                    yield arg, size_value(arg, given[name], caller())
                continue
            shape = getattr(given[name], "shape", None)
            if not unknown.isdisjoint(arg.shape) and (shape is None or len(shape) != arg.ndim):
                problem = "is not an array" if shape is None else f"has the shape {tuple(shape)}"
                remedy = f"pass a NumPy array of the shape {arg.shape}"
                raise SimulationError(f"argument {name} {problem}", (caller(), arg.op.span), remedy=remedy)
            for size, extent in zip(arg.shape, shape or (), strict=False):
                if isinstance(size, Var) and size in unknown:
                    yield size, extent

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._last is None:
            self._signature.require_bound(self._open, f"so there is no `{name}` before the first call")
        return getattr(self._last, name)
