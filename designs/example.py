"""What every design provides, and how a built module is checked against it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import allo_like as allo

Array = NDArray[Any]
Rng = np.random.Generator
#: A kernel's arguments: arrays and scalars, and then any sizes that no shape tells.
Inputs = tuple[Any, ...]
#: What a call leaves behind, by name: its array arguments or their fields, then its results.
Outputs = dict[str, Array]


@dataclass(frozen=True)
class Example:
    """A kernel at one size, with its schedule, its inputs and its NumPy reference."""

    name: str
    kernel: Callable[..., Any]
    #: Draws the kernel's arguments.
    draw: Callable[[Rng], Inputs]
    #: Called like the kernel: it returns the same results and changes the same arguments in place.
    reference: Callable[..., Any]
    #: Applies the schedule's primitives. Without it the kernel is built as written.
    primitives: Callable[[allo.Schedule], None] | None = None
    #: The error allowed in a float array, as a fraction of its largest element. Integers must be equal.
    tolerance: float = 1e-5

    def schedule(self) -> allo.Schedule:
        s = allo.customize(self.kernel)
        if self.primitives:
            self.primitives(s)
        return s

    def inputs(self, seed: int = 0) -> Inputs:
        return self.draw(np.random.default_rng(seed))

    def outputs(self, module: Callable[..., Any], seed: int = 0) -> Outputs:
        """Calls a built module on fresh inputs."""
        return self._call(module, self.inputs(seed))

    def expected(self, seed: int = 0) -> Outputs:
        """Calls the reference on 64-bit copies of the inputs, so that it neither wraps nor rounds early."""
        return self._call(self.reference, [_widened(value) for value in self.inputs(seed)])

    def check(self, module: Callable[..., Any], seed: int = 0) -> None:
        """Raises `SimulationError` unless the module's results and arguments end as the reference's do."""
        got, expected = self.outputs(module, seed), self.expected(seed)
        if got.keys() != expected.keys():
            raise allo.SimulationError(f"{self.name} gives {list(got)}, but NumPy gives {list(expected)}")
        for name in expected:
            if witness := _difference(name, got[name], expected[name], self.tolerance):
                raise allo.SimulationError(f"{self.name} differs from NumPy (seed {seed})", witness=witness)

    def _call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Outputs:
        returned = function(*arguments)
        named = zip(inspect.signature(self.kernel).parameters, arguments, strict=False)
        outputs: Outputs = {}
        for name, value in named:
            if isinstance(value, np.ndarray):
                fields = {f"{name}.{field}": value[field] for field in value.dtype.names or ()}
                outputs |= fields or {name: value}
        if isinstance(returned, tuple | list):
            outputs |= {f"result{number}": np.asarray(value) for number, value in enumerate(returned)}
        elif returned is not None:
            outputs["result"] = np.asarray(returned)
        return outputs


def uniform(rng: Rng, *shape: int, low: float = -1.0, high: float = 1.0) -> Array:
    """A float32 array."""
    return rng.uniform(low, high, shape).astype(np.float32)


def integers(rng: Rng, dtype: type[np.integer[Any]], *shape: int) -> Array:
    """An array that spans the whole range of `dtype`."""
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def positive_definite(rng: Rng, n: int) -> Array:
    """A symmetric float32 matrix with eigenvalues between 1 and about 2.5."""
    root = rng.uniform(-1, 1, (n, n))
    return (root @ root.T / n + np.eye(n)).astype(np.float32)


def _widened(value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.names:
        return value
    return value.astype(np.float64 if value.dtype.kind == "f" else np.int64)


def _difference(name: str, got: Array, expected: Array, tolerance: float) -> str | None:
    if got.shape != expected.shape:
        return f"{name} has shape {got.shape}, not {expected.shape}"
    if expected.dtype.kind == "f":
        # Written so that a NaN on either side counts as a difference.
        wrong = ~(np.abs(got - expected) <= tolerance * np.abs(expected).max())
    else:
        wrong = got != expected
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    element = f"{name}{list(at)}" if at else name
    return f"{element} is {got[at]}, not {expected[at]} ({wrong.sum()} of {wrong.size} elements differ)"
