"""A whole design as C++."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from allo_like.ir.ends import has_regions
from allo_like.ir.stmt import Design
from allo_like.ir.verify import verify
from allo_like.lowering.checks import insert_checks
from allo_like.lowering.fills import lower_fills
from allo_like.lowering.network import outline_processes
from hls_backends.vitis.applied import call_units
from hls_backends.vitis.bursts import missed_bursts, shape_bursts
from hls_backends.vitis.dense import with_flat_arrays
from hls_backends.vitis.fixed_point import lower_doubtful
from hls_backends.vitis.functions import Definition, FunctionWriter, initialised
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.networks import order_processes, outline_dataflow_loops
from hls_backends.vitis.ports import bare_shell, plan_ports
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.streams import on_axi_pins
from hls_backends.vitis.unit import Unit
from hls_backends.vitis.unrolling import settle_unrolling
from hls_backends.vitis.wrapper import wrapper

_SOFTWARE = (lower_fills,)
_NETWORK = (lower_fills, outline_processes)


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
        return self.layout.name


def _lowered(design: Design, *steps: Callable[[Design], Design]) -> Design:
    for step in steps:
        lowered = step(design)
        if lowered is not design:
            verify(lowered, after=step.__name__)
        design = lowered
    return design


def translate(source: Design, settings: Settings, *, reference_of: Program | None = None) -> Program:
    """A test bench's reference has no directives and prints nothing, and takes arrays as the kernel does."""
    plain = reference_of is not None
    if reference_of:
        design = _lowered(source, *(_NETWORK if has_regions(source) else _SOFTWARE))
        shell = bare_shell(design)
        dense = [n for n, port in enumerate(reference_of.layout.shell.ports) if port.is_dense]
    else:
        design, dropped = settle_unrolling(_lowered(source, *_NETWORK, order_processes))
        design, shell = plan_ports(_lowered(design, outline_dataflow_loops), source, settings)
        dense = [n for n, port in enumerate(shell.ports) if port.is_dense and not port.copy]
        shell = replace(shell, notes=(*shell.notes, *dropped))

    def bursts(design: Design) -> Design:
        return shape_bursts(design, shell.in_memory)

    design = _lowered(design, bursts)
    shell = replace(shell, notes=(*shell.notes, *missed_bursts(design, shell.in_memory)))
    design = _lowered(design, call_units, insert_checks, lower_doubtful)
    design, flat = with_flat_arrays(design, dense)
    layout, unit = Layout(design, settings, shell, plain=plain), Unit(settings.width_limit, flat)
    unit.beats = on_axi_pins(design, shell)
    unit.needs.update(["processes"] * bool(layout.ports))
    storage = [
        line for buffer in layout.at_file_scope for line in initialised(buffer, layout.scope[buffer], unit)
    ]
    functions = [FunctionWriter(f, layout, unit).write() for f in layout.functions]
    return Program(layout, unit, storage, functions + (wrapper(layout, unit) if shell.wraps else []))
