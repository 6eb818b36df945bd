"""A plan's steps as a one-hot controller. Each step starts on a pulse and answers with one."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from allo_like.hardware.widths import full_width
from allo_like.ir.build import conjuncts
from allo_like.ir.expr import Var
from allo_like.ir.stmt import Call, For, While
from hls_backends.manifest import LoopReport
from hls_backends.rtl import netlist
from hls_backends.rtl.building.datapath import gates
from hls_backends.rtl.building.instances import instantiate, operand_net, params_among
from hls_backends.rtl.building.pipeline import Pipeline
from hls_backends.rtl.building.polling import watch
from hls_backends.rtl.building.workshop import Workshop
from hls_backends.rtl.netlist import HIGH, LOW, Heading, Net, both, either, invert
from hls_backends.rtl.planning.control import Branch, Repeat, Steps
from hls_backends.rtl.planning.frames import Await
from hls_backends.rtl.planning.regions import Region
from hls_backends.rtl.scheduling.timing import Mode


def _loop_name(loop: For | While) -> str:
    return loop.var.name if isinstance(loop, For) else "while"


class Sequencer:
    def __init__(self, shop: Workshop, process: str, mode: Mode) -> None:
        self.shop, self.module, self.process, self.mode = shop, shop.module, process, mode
        #: The estimated cycles of each function that is called.
        self.callee_cycles: dict[str, float] = {}

    def run(self, steps: Steps, go: Net) -> Net:
        """Returns the pulse of the last cycle."""
        for step in steps:
            match step:
                case Region():
                    go = self._region(step, go)
                case Branch():
                    go = self._branch(step, go)
                case Repeat():
                    go = self._repeat(step, go)
                case Call():
                    go = self._call(step, go)
                case Await():
                    go = self._await(step, go)
        return go

    def _await(self, step: Await, go: Net) -> Net:
        module, offered = self.module, self.shop.storage.answer(step.bank, "empty_n")
        module.items.append(Heading(f"Wait for a frame ({Path(step.span.file).name}:{step.span.line})"))
        awaiting = module.state("awaiting", (go, HIGH), (offered, LOW))
        self.shop.waits[step.bank, "reader"].append(both(awaiting, invert(offered)))
        self.shop.activity.append(done := module.wire("frame_offered", both(awaiting, offered)))
        return done

    def _region(self, region: Region, go: Net) -> Net:
        table, names = region.table, tuple(map(_loop_name, region.loops))
        what = f"Loop {', '.join(names)}: II {table.ii}," if names else "Straight-line code:"
        self.module.items.append(
            Heading(f"{what} {table.depth} cycles deep ({Path(region.span.file).name}:{region.span.line})")
        )
        self.shop.account_for(table)
        if names:
            iterations = int(region.iterations) if region.exact else None
            report = (region.span, region.requested_ii, table.ii, table.depth, iterations, table.limit)
            self.shop.facts.loops[LoopReport(self.process, names, *report)] = None
        name = self.module.namer.fresh(f"{names[-1]}_loop" if names else f"line{region.span.line}")
        pipeline = Pipeline(self.shop, table, name, go)
        if region.loops:
            watch(self.shop, region.loops, go, pipeline.stages.advance[0])
        return pipeline.done

    def _branch(self, branch: Branch, go: Net) -> Net:
        # The flag may be written in the very cycle of `go`.
        testing = self.module.flag("testing", go)
        self.shop.activity.append(testing)
        operand = partial(operand_net, self.shop)
        tests = (
            gates(test, 1, operand, self.shop.compiler.clock.fabric) if test.operands else operand(test, 1)
            for test in conjuncts(branch.flag)
        )
        flag = both(*(self.module.wire("test", test) for test in tests))
        then = self.run(branch.then, both(testing, flag))
        return self.module.wire(
            "branch_done", either(then, self.run(branch.otherwise, both(testing, invert(flag))))
        )

    def _repeat(self, repeat: Repeat, go: Net) -> Net:
        module, name = self.module, _loop_name(repeat.source)
        turn = module.declare(f"{name}_turn", 1)
        more: Net = operand_net(self.shop, repeat.flag, 1) if repeat.flag else HIGH
        if repeat.var and repeat.last:
            width = full_width(Var(repeat.var))
            self.shop.symbols[repeat.var] = count = module.declare(name, width)
            following = netlist.gate("+", count, netlist.bits(1, width))
            module.update(count, (go, netlist.bits(repeat.first, width)), (turn, following))
            more = both(more, netlist.gate("!=", count, operand_net(self.shop, repeat.last, width)))
        more = module.wire(f"{name}_more", more)
        done = self.run(repeat.body, module.wire(f"{name}_go", either(go, turn)))
        module.assign(turn, both(done, more))
        watch(self.shop, [repeat.source], go, turn)
        return module.wire(f"{name}_done", both(done, invert(more)))

    def _call(self, call: Call, go: Net) -> Net:
        self.module.items.append(Heading(f"The processes of {call.callee}"))
        compiler, storage = self.shop.compiler, self.shop.storage
        arbitrated = params_among(compiler.design.functions[call.callee], call, self.mode.arbitrated)
        built = compiler.build(call.callee, Mode(arbitrated, self.mode.ordered, relays=self.mode.relays))
        self.callee_cycles[call.callee] = built.facts.cycles
        return instantiate(self.shop, call, built, go, storage.answer, storage.request)
