"""The one place that adds stalls: which stages of a region hold an iteration, and when each moves on.

A stage that waits holds all the stages before it, while those after it drain. Iterations can only move
further apart, so every dependence of the static schedule still holds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hls_backends.rtl import netlist
from hls_backends.rtl.netlist import HIGH, LOW, Module, Net, both, either, invert


class Stages:
    """The signals are declared first, since the datapath that decides the waits also needs them."""

    def __init__(self, module: Module, name: str, depth: int, ii: int | None, last_wait: int) -> None:
        """`ii` is None for a region that runs once. No stage after `last_wait` ever holds."""
        self._module, self._name, self._ii = module, name, ii
        self.valid = [module.declare(f"{name}_valid{stage}", 1) for stage in range(depth)]
        self._holds = [module.declare(f"{name}_hold{stage}", 1) for stage in range(last_wait + 1)]
        #: High in a cycle at whose end the stage passes its iteration on.
        self.advance = [
            *(module.declare(f"{name}_advance{stage}", 1) for stage in range(last_wait + 1)),
            *self.valid[last_wait + 1 :],
        ]

    def flows(self, stage: int) -> Net:
        """An enable for registers that may take rubbish while the stage is empty."""
        return invert(self._holds[stage]) if stage < len(self._holds) else HIGH

    def connect(
        self,
        go: Net,
        again: Net,
        fifo_waits: Mapping[int, Sequence[Net]],
        port_waits: Mapping[int, Sequence[Net]],
    ) -> list[Net]:
        """`again` is read in stage `ii - 1`. Returns, for each stage, whether it wants its shared ports.

        A stage that a FIFO holds asks for no port, so that it cannot keep out the process that it waits for.
        """
        module, name = self._module, self._name
        phases = self._phases(go)
        wants: list[Net] = []
        stuck: Net = LOW
        refused: Net = LOW
        for stage in reversed(range(len(self._holds))):
            valid = self.valid[stage]
            waits = [*fifo_waits.get(stage, ())]
            if phases and (waits or stage in port_waits):
                waits.append(invert(phases[stage % len(phases)]))
            stuck = module.wire(f"{name}_stuck{stage}", either(stuck, both(valid, either(*waits))))
            refused = either(refused, both(valid, either(*port_waits.get(stage, ()))))
            wants.insert(0, both(valid, invert(stuck)))
            module.assign(self._holds[stage], either(stuck, refused))
            module.assign(self.advance[stage], both(valid, invert(self._holds[stage])))
        entering = either(go, both(self.advance[self._ii - 1], again)) if self._ii else go
        for stage, valid in enumerate(self.valid):
            module.update(valid, (netlist.RESET, LOW), (self.flows(stage), entering))
            entering = self.advance[stage]
        return wants

    def _phases(self, go: Net) -> list[Net]:
        """Iterations share ports by the cycle modulo the II, so a held stage resumes only on its own beat."""
        if not self._holds or not self._ii or not 1 < self._ii < len(self.valid):
            return []
        ring = self._module.declare(f"{self._name}_beat", self._ii)
        turned = netlist.joined(netlist.part(ring, 0, self._ii - 1), netlist.part(ring, self._ii - 1, 1))
        self._module.update(ring, (either(go, netlist.RESET), netlist.bits(1, self._ii)), (HIGH, turned))
        return [netlist.part(ring, beat, 1) for beat in range(self._ii)]
