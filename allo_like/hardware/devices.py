"""The devices that a design can be built for, and how long their operators take."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.errors import ConfigError


@dataclass(frozen=True)
class Delay:
    """Nanoseconds through an operator and the wires into it, as a line over its width."""

    fixed: float
    per_bit: float = 0.0

    def __call__(self, bits: int) -> float:
        return self.fixed + self.per_bit * bits


@dataclass(frozen=True)
class Fabric:
    """A family of FPGAs, as the scheduler sees it. Times are in nanoseconds."""

    name: str
    #: Clock to output, the last wire and set-up: the part of each cycle that no operator can use.
    register: float
    add: Delay
    #: An ordering comparison.
    compare: Delay
    equal: Delay
    #: A bitwise operator.
    logic: Delay
    #: A two-way multiplexer, with the fan-out of its select line.
    mux: Delay
    #: For each bit of a run-time shift count.
    shift_level: Delay
    #: One DSP with no registers, by the width of its wider operand.
    multiply: Delay
    #: The signed operand widths of one DSP, wider first.
    dsp: tuple[int, int]
    #: From the address and data pins of a RAM to its clock, and from the clock to its answer.
    ram_setup: float
    ram_answer: float
    #: From the clock to a FIFO's oldest item, and from its data pins to the clock.
    fifo_answer: float
    fifo_setup: float


@dataclass(frozen=True)
class Device:
    name: str
    part: str
    fabric: Fabric


ECP5 = Fabric(
    name="ecp5",
    register=1.5,
    add=Delay(1.5, 0.03),
    compare=Delay(1.7, 0.03),
    equal=Delay(1.0, 0.04),
    logic=Delay(0.7),
    mux=Delay(0.9, 0.01),
    shift_level=Delay(0.7, 0.005),
    multiply=Delay(5.5),
    dsp=(18, 18),
    ram_setup=1.5,
    ram_answer=5.5,
    fifo_answer=1.8,
    fifo_setup=1.0,
)

DEVICES = {device.name: device for device in [Device("ecp5-85f", "LFE5U-85F-8BG381C", ECP5)]}


def device_named(name: str) -> Device:
    if name not in DEVICES:
        raise ConfigError(f"there is no device {name!r}", remedy=f"use one of: {', '.join(DEVICES)}")
    return DEVICES[name]
