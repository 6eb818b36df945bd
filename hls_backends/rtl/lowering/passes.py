"""The passes between a scheduled design and the planning of its hardware, in order."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from allo_like.analysis.effects import Effects
from allo_like.analysis.limits import check_arithmetic
from allo_like.ir.interface import Interface
from allo_like.ir.stmt import Design
from allo_like.ir.verify import verify
from allo_like.ir.visit import (
    map_bodies,
)
from allo_like.lowering.checks import insert_checks
from allo_like.lowering.fills import lower_fills
from allo_like.lowering.fixed import lower_fixed
from allo_like.lowering.network import outline_processes
from allo_like.lowering.overlap import overlap_iterations
from allo_like.lowering.sharing import share_rams
from allo_like.lowering.units import apply_units
from allo_like.lowering.words import lower_packing, write_whole_words
from hls_backends.rtl.axi.arguments import Edge, reach_arguments
from hls_backends.rtl.axi.blocking import fence_blocking
from hls_backends.rtl.lowering.crossbars import check_crossbars
from hls_backends.rtl.lowering.fences import fenced, needing_fences
from hls_backends.rtl.lowering.inlining import inline_everything
from hls_backends.rtl.lowering.interleaving import interleave_sums
from hls_backends.rtl.lowering.intrinsics import apply_intrinsics
from hls_backends.rtl.lowering.promotion import promote
from hls_backends.rtl.lowering.registers import with_registers
from hls_backends.rtl.lowering.unrolling import unroll

#: A product of two such has some ten thousand DSPs.
WIDEST_FACTOR = 2048


def outline_hardware(design: Design) -> Design:
    return outline_processes(design, leading_views=False)


def unroll_loops(design: Design) -> Design:
    effects = Effects(design)
    return map_bodies(design, lambda function: with_registers(unroll(function.body, effects), effects))


def promote_elements(design: Design) -> Design:
    """A kernel that hands elements to another keeps them in their array, and gets fences instead."""
    ordered = needing_fences(design)
    return map_bodies(design, lambda f: fenced(f.body) if f.name in ordered else promote(design, f.body))


Pass = Callable[[Design], Design]

#: The arguments get their interfaces between these two lists.
PLAIN_PASSES: tuple[Pass, ...] = (
    apply_intrinsics,
    inline_everything,
    interleave_sums,
    lower_fills,
    lower_fixed,
    insert_checks,
)
HARDWARE_PASSES: tuple[Pass, ...] = (
    lower_packing,
    overlap_iterations,
    outline_hardware,
    unroll_loops,
    write_whole_words,
    apply_units,
    check_crossbars,
    promote_elements,
    fence_blocking,
    share_rams,
)


def lower(design: Design, interfaces: Mapping[str, Interface]) -> tuple[Design, Edge]:
    check_arithmetic(design, WIDEST_FACTOR, "Verilog")
    design, edge = reach_arguments(_run(PLAIN_PASSES, design), interfaces)
    return _run(HARDWARE_PASSES, design), edge


def _run(passes: Sequence[Pass], design: Design) -> Design:
    for step in passes:
        lowered = step(design)
        design = design if lowered is design else verify(lowered, after=step.__name__)
    return design
