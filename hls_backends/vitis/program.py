"""A whole design as C++."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.ir.ends import has_regions
from allo_like.ir.stmt import Design
from allo_like.ir.verify import verify
from allo_like.lowering.checks import insert_checks
from allo_like.lowering.fills import lower_fills
from allo_like.lowering.network import outline_processes
from hls_backends.vitis.fixed_point import lower_doubtful
from hls_backends.vitis.functions import Definition, FunctionWriter, initialised
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.networks import order_processes, outline_dataflow_loops
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.unit import Unit

_SOFTWARE = (lower_fills, insert_checks, lower_doubtful)
_NETWORK = (lower_fills, outline_processes, insert_checks, lower_doubtful)
_HARDWARE = (
    lower_fills,
    outline_processes,
    order_processes,
    outline_dataflow_loops,
    insert_checks,
    lower_doubtful,
)


@dataclass(frozen=True)
class Program:
    layout: Layout
    unit: Unit
    #: The definitions of ROMs and state at file scope.
    storage: list[str]
    #: Callees first, and so the top function last.
    functions: list[Definition]

    @property
    def name(self) -> str:
        """The top function's, in C++."""
        return self.layout.scope[self.layout.design.top_name]


def translate(design: Design, settings: Settings, *, plain: bool = False) -> Program:
    """A `plain` program has no directives and prints nothing: it is a test bench's reference."""
    reference = _NETWORK if has_regions(design) else _SOFTWARE
    for step in reference if plain else _HARDWARE:
        lowered = step(design)
        if lowered is not design:
            verify(lowered, after=step.__name__)
        design = lowered
    layout, unit = Layout(design, settings, plain=plain), Unit(settings.width_limit)
    storage = [
        line for buffer in layout.at_file_scope for line in initialised(buffer, layout.scope[buffer], unit)
    ]
    return Program(layout, unit, storage, [FunctionWriter(f, layout, unit).write() for f in layout.functions])
