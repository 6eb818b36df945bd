"""Shares a budget among the stages of a network, and joins their processes into one region."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from allo_like.autoscheduler.budgets import balance, budget_for
from allo_like.hardware.devices import Area, Device
from allo_like.hardware.operators import Costs
from allo_like.ir.build import once
from allo_like.ir.expr import Load
from allo_like.ir.scalars import integer
from allo_like.ir.stmt import Declare, Design
from allo_like.ir.substitute import with_buffers
from allo_like.ir.symbols import Banking, Buffer, Partition, Stream
from allo_like.ir.verify import verify
from allo_like.networks.expansion import Program
from allo_like.networks.nests import TOP, design_of
from allo_like.networks.pipeline.depths import timetable
from allo_like.networks.pipeline.folding import Folding, foldings, latency
from allo_like.networks.pipeline.processes import Process
from allo_like.networks.pipeline.timing import nest_of
from allo_like.networks.stages import Stage, loads_in

DEFAULT_DSP = 64
#: Only DSPs are budgeted. Under this, LUTs decide between foldings that take as many.
_PLENTY = 1e12


@dataclass(frozen=True)
class LayerShare:
    """What one layer got. All figures are estimates, for one call."""

    name: str
    operation: str
    #: The names of its kernels in the region.
    stages: tuple[str, ...]
    multiply_adds: int
    #: The multiply-adds of a cycle. Two may share a DSP; scales and activations take others.
    multipliers: int
    dsp: int
    #: Of its slowest stage.
    cycles: int
    #: In line buffers and other windows.
    buffer_bits: int


def pipelined(
    program: Program, device: Device, mhz: float, dsp: int | None
) -> tuple[Design, tuple[LayerShare, ...]]:
    costs = Costs(device.fabric, mhz)
    chosen = _balanced(program, device, costs, dsp)
    period = max(folding.cycles for folding in chosen)
    processes = _connected(chosen, period)
    period = max(process.cycles for process in processes)
    depths = timetable(processes, period, {process: latency(process.stage, costs) for process in processes})
    kernels = tuple(process.loop for process in processes)
    region = once("region", kernels, program.span, dataflow=True, concurrent=True)
    design = design_of(program, (*(Declare(stream, span=stream.span) for stream in depths), region))
    changed: dict[Buffer, Buffer] = {stream: replace(stream, depth=depth) for stream, depth in depths.items()}
    design = design.with_functions(with_buffers(design.top, changed | _banked(processes)))
    return verify(design, after="the pipelining of a network"), _shares(processes)


def _balanced(program: Program, device: Device, costs: Costs, dsp: int | None) -> list[Folding]:
    budget = int(budget_for(device, DEFAULT_DSP if dsp is None else dsp, None, None).dsp)
    leaving = {*program.results, *program.updates.values()}
    streamed = {stage.target for stage in program.stages} - leaving
    options = [foldings(stage, streamed, costs, budget) for stage in _needed(program.stages, leaving)]
    least = math.ceil(sum(stage[0].area.dsp for stage in options))
    if not least:
        # Nothing says how fast a network with no multiplier should be.
        return [min((o for o in stage if o.size == 1), key=lambda o: o.cycles) for stage in options]
    if dsp is None and least > budget:
        warnings.warn(
            f"the smallest pipeline of this network takes {least} DSPs of {device.name}, more than the "
            f"default budget of {budget}; pass `dsp=` to choose",
            stacklevel=2,
        )
        budget = least
    return balance(options, Area(budget, _PLENTY, _PLENTY), TOP)


def _needed(stages: Sequence[Stage], leaving: set[Buffer]) -> list[Stage]:
    """A slice of a concatenation, say, leaves a stage with no reader."""
    wanted, kept = set(leaving), []
    for stage in reversed(stages):
        if stage.target in wanted:
            wanted.update(load.buffer for load in loads_in(stage.value))
            kept.append(stage)
    return kept[::-1]


def _connected(chosen: Sequence[Folding], period: int) -> list[Process]:
    """Each load of a stage's array gets all of it, through a FIFO of its own."""
    writers = {folding.stage.target: folding for folding in chosen}
    sinks: dict[Folding, list[Stream]] = {folding: [] for folding in chosen}
    sources: dict[Folding, dict[Load, Stream]] = {folding: {} for folding in chosen}
    for reader in chosen:
        for load in loads_in(reader.stage.value):
            if writer := writers.get(array := load.buffer):
                dtype = array.dtype if writer.width == 1 else integer(array.dtype.bits * writer.width, False)
                name = f"{array.name}_fifo{len(sinks[writer]) or ''}"
                sinks[writer].append(Stream(name, dtype, (), array.span, capacity=writer.words))
                sources[reader][load] = sinks[writer][-1]
    processes = []
    for folding in chosen:
        words = max((stream.capacity for stream in sources[folding].values()), default=0)
        nest = nest_of(folding, words, period // folding.interval)
        processes.append(Process(folding, nest, sources[folding], sinks[folding]))
    return processes


def _banked(processes: Sequence[Process]) -> dict[Buffer, Buffer]:
    banks: dict[Buffer, dict[int, int]] = {}
    for process in processes:
        for (buffer, dim), count in process.banks.items():
            banks.setdefault(buffer, {})[dim] = math.lcm(count, banks.get(buffer, {}).get(dim, 1))
    return {
        buffer: replace(
            buffer,
            banking=tuple(
                Banking(d, Partition.Cyclic, min(n, buffer.shape[d])) for d, n in sorted(dims.items())
            ),
        )
        for buffer, dims in banks.items()
    }


def _shares(processes: Sequence[Process]) -> tuple[LayerShare, ...]:
    layers: dict[str, list[Process]] = {}
    for process in processes:
        layers.setdefault(process.stage.layer, []).append(process)
    return tuple(
        LayerShare(
            name=name,
            operation=max(parts, key=lambda p: p.folding.multipliers).stage.operation,
            stages=tuple(p.stage.name for p in parts),
            multiply_adds=sum(p.stage.iterations for p in parts if p.folding.multipliers),
            multipliers=sum(p.folding.multipliers for p in parts),
            dsp=math.ceil(sum(p.folding.area.dsp for p in parts)),
            cycles=max(p.cycles for p in parts),
            buffer_bits=sum(inlet.window_bits for p in parts for inlet in p.inlets),
        )
        for name, parts in layers.items()
    )
