"""A whole design as C++."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from allo_like.ir.ends import has_regions
from allo_like.ir.stmt import Design
from allo_like.ir.verify import verify
from allo_like.lowering.checks import insert_checks
from allo_like.lowering.fills import lower_fills, spell_out_fills
from allo_like.lowering.network import outline_processes
from hls_backends.vitis.applied import call_units
from hls_backends.vitis.bursts import shape_bursts
from hls_backends.vitis.control import with_control
from hls_backends.vitis.declarations import Definition, initialised
from hls_backends.vitis.dense import with_flat_arrays
from hls_backends.vitis.endless import flatten_endless_loops
from hls_backends.vitis.fixed_point import lower_doubtful
from hls_backends.vitis.functions import FunctionWriter
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.networks import order_processes, outline_dataflow_loops
from hls_backends.vitis.ports import bare_shell, plan_ports
from hls_backends.vitis.registers import lower_registers
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.streams import on_axi_pins
from hls_backends.vitis.unit import Unit
from hls_backends.vitis.unrolling import settle_unrolling
from hls_backends.vitis.wrapper import wrapper

_SOFTWARE = (spell_out_fills,)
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
    if reference_of:
        design, volatile = lower_registers(
            _lowered(source, *(_NETWORK if has_regions(source) else _SOFTWARE))
        )
        shell = bare_shell(design, source)
        dense = [n for n, port in enumerate(reference_of.layout.shell.ports) if port.is_dense]
    else:
        design, dropped = settle_unrolling(
            _lowered(source, *_NETWORK, order_processes, flatten_endless_loops)
        )
        design, volatile = lower_registers(_lowered(design, outline_dataflow_loops))
        design, shell = plan_ports(design, source, settings)
        dense = [n for n, port in enumerate(shell.ports) if port.is_dense and not port.copy]
        shell = with_control(replace(shell, notes=(*shell.notes, *dropped)), design, settings)

    shaped, notes = shape_bursts(design, shell.in_memory)
    if shaped is not design:
        verify(shaped, after="shape_bursts")
    shell = replace(shell, notes=(*shell.notes, *notes))
    design = _lowered(shaped, call_units, insert_checks, lower_doubtful)
    design, flat = with_flat_arrays(design, dense)
    layout = Layout(design, settings, shell, plain=reference_of is not None)
    status = [shell.status.param] if shell.status else []
    unit = Unit(settings.width_limit, flat, frozenset([*volatile, *status]), beats=on_axi_pins(design, shell))
    unit.needs.update(["processes"] * layout.has_ports)
    storage = [
        line for buffer in layout.at_file_scope for line in initialised(buffer, layout.scope[buffer], unit)
    ]
    functions = [FunctionWriter(f, layout, unit).write() for f in layout.functions]
    return Program(layout, unit, storage, functions + wrapper(layout, unit))
