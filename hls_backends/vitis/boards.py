"""What AMD's tools need to know of each device, beyond its part."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from allo_like.hardware.devices import DEVICES


@dataclass(frozen=True)
class Board:
    name: str
    #: For v++. Empty where AMD ships no base platform.
    platform: str = ""
    #: The ARM system beside the fabric. A card on PCIe has none.
    processor: Literal["", "zynq", "zynqmp", "versal"] = ""
    #: How many banks of each kind of memory a card's platform has.
    memories: Mapping[str, int] = field(default_factory=dict)

    @property
    def part(self) -> str:
        return DEVICES[self.name].part

    @property
    def copy_budget(self) -> int:
        """The bytes for copies of whole arguments: half of the block RAM, whose blocks hold 2 KiB."""
        return int(DEVICES[self.name].capacity.bram) * 1024

    @property
    def runs_pynq(self) -> bool:
        return self.processor in ("zynq", "zynqmp")


BOARDS = {
    board.name: board
    for board in [
        Board("u200", "xilinx_u200_gen3x16_xdma_2_202110_1", memories={"DDR": 4}),
        Board("u250", "xilinx_u250_gen3x16_xdma_4_1_202210_1", memories={"DDR": 4}),
        Board("u280", "xilinx_u280_gen3x16_xdma_1_202211_1", memories={"HBM": 32, "DDR": 2}),
        Board("u55c", "xilinx_u55c_gen3x16_xdma_3_202210_1", memories={"HBM": 32}),
        Board("zcu102", "xilinx_zcu102_base_202320_1", "zynqmp"),
        Board("zcu104", "xilinx_zcu104_base_202320_1", "zynqmp"),
        Board("zcu106", "", "zynqmp"),
        Board("zcu111", "", "zynqmp"),
        Board("kv260", "xilinx_kv260_base_202320_1", "zynqmp"),
        Board("ultra96v2", "", "zynqmp"),
        Board("pynqz2", "", "zynq"),
        Board("zedboard", "", "zynq"),
        Board("vck190", "xilinx_vck190_base_202320_1", "versal"),
        Board("vhk158", "", "versal"),
    ]
}
