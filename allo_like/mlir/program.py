"""A whole design as one MLIR module."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from allo_like.analysis.effects import Effects
from allo_like.analysis.limits import check_arithmetic
from allo_like.ir.external import CppFunction
from allo_like.ir.ports import has_processes
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import calls_of, pruned, reachable
from allo_like.lowering.checks import insert_checks
from allo_like.lowering.fills import lower_fills, spell_out_fills
from allo_like.lowering.fixed import lower_fixed
from allo_like.lowering.network import outline_processes
from allo_like.lowering.units import apply_math
from allo_like.mlir.functions import FunctionWriter
from allo_like.mlir.legalize import legalized
from allo_like.mlir.processes import RUNTIME, Network, ProcessWriter
from allo_like.mlir.streams import with_rings
from allo_like.mlir.types import Layout, MemRef, storage_attributes, table_literal, view_layout
from allo_like.mlir.writer import Event, Shared

#: LLVM writes a wide product or quotient out in full.
WIDEST_FACTOR = 8192
#: What a program with events needs from its host. `operand` passes one word of the next event.
_HOST = (
    "func.func private @allo.operand(i64)",
    "func.func private @allo.print(i32)",
    "func.func private @allo.fault(i32)",
)

_Pass = Callable[[Design], Design]


@dataclass(frozen=True)
class Program:
    #: The lines of the module's globals and functions.
    definitions: tuple[str, ...]
    #: The top function's symbol.
    top: str
    #: The events, by the numbers that the program passes to its host.
    events: tuple[Event, ...]
    #: The local arrays that lie on the heap.
    allocated: tuple[Buffer, ...]
    #: The C++ functions that the host has to provide, by symbol.
    foreign: dict[str, CppFunction]
    #: How many functions it has.
    functions: int
    #: Of a design with regions.
    network: Network | None

    def __str__(self) -> str:
        lines = (*(_HOST if self.events else ()), *(RUNTIME if self.network else ()), *self.definitions)
        return "\n".join(["module {", *(f"  {line}" for line in lines), "}\n"])


def mlir_text(design: Design) -> str:
    """The module that the CPU target starts from."""
    return str(translate(design))


def translate(design: Design, tune: _Pass | None = None, pace: _Pass | None = None) -> Program:
    """`tune` schedules a design for the processor. One that has processes goes through `pace` instead."""
    design = pruned(design)
    check_arithmetic(design, WIDEST_FACTOR, "the CPU")
    concurrent = has_processes(design)
    tune = None if concurrent else tune
    # A first value that is sunk into a sum saves hardware cycles, but keeps a processor from its vectors.
    design = spell_out_fills(design) if tune else lower_fills(design)
    design = insert_checks(apply_math(lower_fixed(outline_processes(design) if concurrent else design)))
    if last_pass := pace if concurrent else tune:
        design = last_pass(design)
    design = design.with_functions(
        *(legalized(f if concurrent else with_rings(f)) for f in design.functions.values())
    )
    network = Network.of(design) if concurrent else None
    functions = reachable(design)
    shared = Shared(design, Effects(design), layouts=_layouts(design, functions), tuned=bool(tune))
    top = shared.symbol(design.top)
    lines: list[str] = []
    for function in functions:
        writer = ProcessWriter(shared, network) if network else FunctionWriter(shared)
        lines += writer.text(function, shared.symbol(function), is_top=function is design.top)
    if network:
        for name in network.processes:
            lines += ProcessWriter(shared, network).starter(design.functions[name])
    # The list grows as the loop runs, because helpers apply helpers.
    for helper in shared.applied:
        lines += FunctionWriter(shared).text(_prepared(helper), shared.symbol(helper), returns=True)
    tables = [_global(buffer, shared) for buffer in shared.tables]
    tables += [f"func.func private @{symbol}(index)" for symbol in shared.foreign]
    events, allocated = tuple(shared.events), tuple(shared.allocated)
    count = len(functions) + len(shared.applied)
    return Program(
        (*tables, *lines, *shared.definitions),
        top.removeprefix("@"),
        events,
        allocated,
        shared.foreign,
        count,
        network,
    )


def _prepared(helper: Function) -> Function:
    return replace(legalized(lower_fixed(Design({helper.name: helper}, helper.name)).top), inline=False)


def _layouts(design: Design, callees_first: list[Function]) -> dict[Buffer, Layout]:
    """For each array parameter, the layout that covers all of its arguments."""
    layouts: dict[Buffer, Layout] = {}
    for function in reversed(callees_first):
        for call in calls_of(function):
            for param, view in design.functions[call.callee].views(call).items():
                layout = view_layout(view, layouts.get(view.buffer, Layout.WHOLE))
                layouts[param] = max(layout, layouts.get(param, Layout.WHOLE))
    return layouts


def _global(buffer: Buffer, shared: Shared) -> str:
    kind = "constant " * (buffer.lifetime is Lifetime.CONSTANT)
    head = f'memref.global "private" {kind}{shared.symbol(buffer)} : {MemRef.of(buffer)}'
    return f"{head} = {table_literal(buffer)}{storage_attributes(buffer)}"
