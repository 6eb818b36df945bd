"""The devices that a design can be built for, and how long their operators take."""

from __future__ import annotations

from dataclasses import dataclass, replace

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

    #: As Yosys names the family.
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
    lut_inputs: int = 6
    #: Yosys builds a product of fewer bits from LUTs.
    narrowest_product: int = 9


@dataclass(frozen=True)
class Area:
    """As synthesis counts it: LUTs include those that serve as RAM, and a block RAM holds 18 kbit."""

    dsp: float = 0
    lut: float = 0
    bram: float = 0

    def __add__(self, other: Area) -> Area:
        return Area(self.dsp + other.dsp, self.lut + other.lut, self.bram + other.bram)

    def __mul__(self, copies: float) -> Area:
        return Area(self.dsp * copies, self.lut * copies, self.bram * copies)

    def fits(self, budget: Area) -> bool:
        return self.dsp <= budget.dsp and self.lut <= budget.lut and self.bram <= budget.bram


@dataclass(frozen=True)
class Device:
    name: str
    part: str
    fabric: Fabric
    capacity: Area


#: Speed grade 8, as `benchmarks/fit_delays.py` fits it to nextpnr.
ECP5 = Fabric(
    name="ecp5",
    dsp=(18, 18),
    register=1.47,
    add=Delay(1.39, 0.031),
    compare=Delay(1.72, 0.037),
    equal=Delay(1.74, 0.042),
    logic=Delay(0.53, 0.001),
    mux=Delay(0.59, 0.011),
    shift_level=Delay(0.70, 0.004),
    multiply=Delay(5.76),
    ram_setup=1.45,
    ram_answer=5.05,
    fifo_answer=1.29,
    fifo_setup=1.17,
    lut_inputs=4,
    narrowest_product=1,
)

#: No open tool times AMD's families, so these two tables are estimates.
ULTRASCALE_PLUS = Fabric(
    name="xcup",
    register=0.55,
    add=Delay(0.6, 0.008),
    compare=Delay(0.6, 0.007),
    equal=Delay(0.45, 0.012),
    logic=Delay(0.25),
    mux=Delay(0.3, 0.004),
    shift_level=Delay(0.2, 0.002),
    multiply=Delay(2.6),
    dsp=(27, 18),
    ram_setup=0.7,
    ram_answer=1.3,
    fifo_answer=0.7,
    fifo_setup=0.4,
)

SERIES_7 = Fabric(
    name="xc7",
    register=1.2,
    add=Delay(1.6, 0.03),
    compare=Delay(1.5, 0.025),
    equal=Delay(1.1, 0.035),
    logic=Delay(0.7),
    mux=Delay(0.7, 0.008),
    shift_level=Delay(0.55, 0.005),
    multiply=Delay(5.2),
    dsp=(25, 18),
    ram_setup=1.4,
    ram_answer=3.2,
    fifo_answer=2.0,
    fifo_setup=0.9,
)

#: Versal has UltraScale+'s estimated delays and a wider DSP. Yosys cannot map to it.
VERSAL = replace(ULTRASCALE_PLUS, name="versal", dsp=(27, 24))

DEVICES = {
    device.name: device
    for device in [
        Device("ecp5-85f", "LFE5U-85F-8BG381C", ECP5, Area(156, 83_640, 208)),
        Device("u200", "xcu200-fsgd2104-2-e", ULTRASCALE_PLUS, Area(6840, 1_182_240, 4320)),
        Device("u250", "xcu250-figd2104-2L-e", ULTRASCALE_PLUS, Area(12288, 1_728_000, 5376)),
        Device("u280", "xcu280-fsvh2892-2L-e", ULTRASCALE_PLUS, Area(9024, 1_303_680, 4032)),
        Device("u55c", "xcu55c-fsvh2892-2L-e", ULTRASCALE_PLUS, Area(9024, 1_303_680, 4032)),
        Device("zcu102", "xczu9eg-ffvb1156-2-e", ULTRASCALE_PLUS, Area(2520, 274_080, 1824)),
        Device("zcu104", "xczu7ev-ffvc1156-2-e", ULTRASCALE_PLUS, Area(1728, 230_400, 624)),
        Device("zcu106", "xczu7ev-ffvc1156-2-e", ULTRASCALE_PLUS, Area(1728, 230_400, 624)),
        Device("zcu111", "xczu28dr-ffvg1517-2-e", ULTRASCALE_PLUS, Area(4272, 425_280, 2160)),
        Device("kv260", "xck26-sfvc784-2LV-c", ULTRASCALE_PLUS, Area(1248, 117_120, 288)),
        Device("ultra96v2", "xczu3eg-sbva484-1-i", ULTRASCALE_PLUS, Area(360, 70_560, 432)),
        Device("pynqz2", "xc7z020clg400-1", SERIES_7, Area(220, 53_200, 280)),
        Device("zedboard", "xc7z020clg484-1", SERIES_7, Area(220, 53_200, 280)),
        Device("vck190", "xcvc1902-vsva2197-2MP-e-S", VERSAL, Area(1968, 899_840, 1934)),
        Device("vhk158", "xcvh1582-vsva3697-2MP-e-S", VERSAL, Area(7392, 1_753_448, 5082)),
    ]
}


def device_named(name: str) -> Device:
    if not isinstance(name, str) or name not in DEVICES:
        raise ConfigError(f"there is no device {name!r}", remedy=f"use one of: {', '.join(DEVICES)}")
    return DEVICES[name]


def require_clock(device: Device, mhz: object) -> None:
    fastest = 1000 / device.fabric.register
    if not isinstance(mhz, int | float) or not 0 < mhz < fastest:
        raise ConfigError(
            f"the frequency must be between 0 and {fastest:.0f} MHz on {device.name}, not {mhz!r}"
        )
