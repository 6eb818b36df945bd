"""How much of each resource the cells that Yosys maps to take."""

from collections.abc import Mapping

_USES: dict[str, dict[str, int]] = {
    "lut": {
        **dict.fromkeys(["INV", "LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6", "LUT6_2"], 1),
        **dict.fromkeys(["SRL16E", "SRLC16E", "SRLC32E", "RAM32X1S", "RAM64X1S"], 1),
        **dict.fromkeys(["RAM32X1D", "RAM64X1D", "RAM128X1S"], 2),
        **dict.fromkeys(["RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"], 4),
        **dict.fromkeys(["RAM32M16", "RAM64M8", "RAM256X1D", "RAM512X1S", "RAM32X16DR8", "RAM64X8SW"], 8),
        "CCU2C": 2,
        # Four hold the bits, and the write port takes a slice of two more.
        "TRELLIS_DPR16X4": 6,
    },
    "ff": dict.fromkeys(["FDRE", "FDSE", "FDCE", "FDPE", "TRELLIS_FF"], 1),
    "dsp": dict.fromkeys(["DSP48E1", "DSP48E2", "MULT18X18D"], 1),
    "bram": {"RAMB18E1": 1, "RAMB18E2": 1, "RAMB36E1": 2, "RAMB36E2": 2, "DP16KD": 1, "PDPW16KD": 1},
    "uram": {"URAM288": 1},
    "latch": {"LDCE": 1, "LDPE": 1},
}


def count(cells: Mapping[str, int], resource: str) -> int:
    return sum(number * _USES[resource].get(cell, 0) for cell, number in cells.items())
