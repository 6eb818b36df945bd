"""AXI4-Stream and `ap_fifo` pins for a FIFO of the core."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from allo_like.ir.interface import item_bytes
from allo_like.ir.scalars import Axis
from allo_like.ir.symbols import Parameter
from hls_backends.manifest import Field, StreamPort
from hls_backends.rtl.building.storage import Cores
from hls_backends.rtl.netlist import (
    CLOCK,
    RESET,
    Instance,
    Module,
    Net,
    Signal,
    both,
    invert,
    joined,
    part,
    resized,
)


class StreamPins:
    def __init__(
        self, module: Module, cores: Cores, param: Parameter, ends: Mapping[str, Signal], lanes: int | None
    ) -> None:
        """`ends` is the core's side, by role. An array has `lanes`."""
        self.module, self.cores, self.param, self.ends, self.lanes = module, cores, param, ends, lanes
        self.is_output = "din" in ends
        self.word = ends["din" if self.is_output else "dout"]
        #: The bits of an item that are data. An output array has more above them.
        self.width = 8 * lanes * item_bytes(param.dtype) if lanes else self.word.width
        self.direction: Literal["input", "output"] = "output" if self.is_output else "input"
        #: High once all that the core has put is out.
        self.drained: list[Net] = []

    def _pin(self, suffix: str, width: int, forward: bool = True) -> Signal:
        side: Literal["input", "output"] = "output" if self.is_output == forward else "input"
        return self.module.pin(f"{self.param.name}_{suffix}", width, side)

    def fifo(self) -> StreamPort:
        roles = ("din", "write", "full_n") if self.is_output else ("dout", "empty_n", "read")
        data, valid, ready = (
            self._pin(role, width, role != roles[2])
            for role, width in zip(roles, (self.width, 1, 1), strict=True)
        )
        for role, pin in zip(roles, (data, valid, ready), strict=True):
            if self.module.pins[pin] == "output":
                self.module.assign(pin, part(self.ends[role], 0, pin.width))
            else:
                self.module.assign(self.ends[role], pin)
        return StreamPort(
            self.direction, valid.name, ready.name, (Field(data.name, 0, self.width),), self.lanes or 1
        )

    def axis(self) -> StreamPort:
        """Through a FIFO of two items, so that no path runs from a pin to a pin."""
        module, dtype, ends = self.module, self.param.dtype, self.ends
        layout = {"data": (0, self.width)}
        if isinstance(dtype, Axis) and not self.lanes:
            layout = {name: (dtype.offsets[name], field.bits) for name, field in dtype.fields.items()}
        fields = len(layout)
        if self.lanes and self.is_output:
            layout |= {"keep": (self.width, self.width // 8), "last": (self.word.width - 1, 1)}
        valid, ready = self._pin("TVALID", 1), self._pin("TREADY", 1, forward=False)
        pins = {
            name: self._pin(f"T{name.upper()}", -(-width // 8) * 8 if name == "data" else width)
            for name, (_, width) in layout.items()
        }
        inputs: dict[str, Net] = {"ap_clk": CLOCK, "ap_rst": RESET}
        if self.is_output:
            item = module.declare(f"{self.param.name}_item", self.word.width)
            for name, (low, width) in layout.items():
                module.assign(pins[name], resized(part(item, low, width), pins[name].width, False))
            inputs |= {"din": ends["din"], "write": ends["write"], "read": both(valid, ready)}
            outputs = {"full_n": ends["full_n"], "dout": item, "empty_n": valid}
            self.drained.append(invert(valid))
        else:
            word = joined(*(part(pins[name], 0, width) for name, (_, width) in reversed(layout.items())))
            inputs |= {"din": word, "write": both(valid, ready), "read": ends["read"]}
            outputs = {"full_n": ready, "dout": ends["dout"], "empty_n": ends["empty_n"]}
        name = module.namer.fresh(f"u_{self.param.name}")
        module.items.append(Instance(self.cores.fifo(self.word.width, 2), name, inputs, outputs))
        described = tuple(Field(pins[name].name, *place) for name, place in layout.items())
        keep, last = (field.pin for field in described[fields:]) if described[fields:] else (None, None)
        return StreamPort(
            self.direction, valid.name, ready.name, described[:fields], self.lanes or 1, last, keep
        )
