"""Every design by name. A design's module is imported only when it is loaded."""

import importlib
import pkgutil
from dataclasses import dataclass
from types import ModuleType

import allo_like as allo

from . import irregular, polybench
from .example import Example


@dataclass(frozen=True)
class _Entry:
    module: str
    factory: str = "example"
    #: The names of the module's constants that the factory takes after the sizes.
    options: tuple[str, ...] = ()


def _modules_of(package: ModuleType) -> tuple[str, ...]:
    folder = package.__name__.rpartition(".")[2]
    return tuple(f"{folder}.{module.name}" for module in pkgutil.iter_modules(package.__path__))


_CORE = {
    "gemm": _Entry("gemm", "row_buffered"),
    "gemm_int": _Entry("gemm", "sum_in_element"),
    "gemm_int_scalar": _Entry("gemm", "sum_in_scalar"),
    "fir": _Entry("fir"),
    "systolic_gemm": _Entry("systolic", "relayed"),
    "systolic_min_plus": _Entry("systolic", "relayed", ("MIN_PLUS",)),
    "systolic_explicit_gemm": _Entry("systolic", "explicit"),
    "systolic_explicit_sad": _Entry("systolic", "explicit", ("ABSOLUTE_DIFFERENCES",)),
}

CORE = tuple(_CORE)
STREAMING = ("convolution", "fir_chain", "image_pipeline", "smith_waterman")
FREE_RUNNING = ("decimator",)
RUN_TIME_SIZES = ("video",)
POLYBENCH = _modules_of(polybench)
IRREGULAR = _modules_of(irregular)
NAMES = CORE + STREAMING + FREE_RUNNING + RUN_TIME_SIZES + POLYBENCH + IRREGULAR


def load(name: str, size: str | tuple[int, ...] = "small") -> Example:
    """The design at one of its module's `SIZES`, or at the sizes given."""
    if name not in NAMES:
        raise allo.ConfigError(f"there is no design {name!r}", remedy=f"use one of: {', '.join(NAMES)}")
    entry = _CORE.get(name, _Entry(name))
    module = importlib.import_module(f"{__package__}.{entry.module}")
    if isinstance(size, str) and size not in module.SIZES:
        raise allo.ConfigError(
            f"{name} has no size {size!r}", remedy=f"use one of: {', '.join(module.SIZES)}"
        )
    sizes = module.SIZES[size] if isinstance(size, str) else size
    if len(sizes) != len(small := module.SIZES["small"]):
        raise allo.ConfigError(f"{name} takes {len(small)} sizes, such as {small}, not {len(sizes)}")
    if min(sizes) < 1:
        raise allo.ConfigError(f"{name} takes sizes of at least 1, not {sizes}")
    options = [getattr(module, option) for option in entry.options]
    example: Example = getattr(module, entry.factory)(*sizes, *options)
    return example
