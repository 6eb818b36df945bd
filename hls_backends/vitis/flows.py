"""Which of the vendor's tools a project is for, and where they leave their results."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.errors import ConfigError
from hls_backends.vitis.connectivity import bank_of_each
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.shell import Port


@dataclass(frozen=True)
class Stage:
    """A goal of the project's Makefile."""

    goal: str
    title: str
    #: It needs one program of each group.
    programs: tuple[tuple[str, ...], ...]


def _suits_dma(port: Port) -> bool:
    return (
        port.kind == "axis" and port.is_sequence and port.bus_bits.bit_count() == 1 and port.bus_bits <= 1024
    )


class Flow:
    def __init__(self, layout: Layout) -> None:
        self.settings, self.shell, self.top = layout.settings, layout.shell, layout.name
        self.banks = bank_of_each(layout)
        settings, ports = self.settings, self.shell.ports
        starts = settings.has_start
        #: Whether XRT can run it: a host has memory and registers to offer, and no streams.
        self.has_host = starts and self.shell.is_kernel and all(p.kind != "axis" for p in ports)
        #: Whether an ARM system can run it, with a DMA engine for each array that is a stream.
        self.has_overlay = (
            settings.target == "pynq"
            and settings.board.runs_pynq
            and starts
            and self.shell.has_slave
            and all(p.is_in_slave or _suits_dma(p) for p in ports)
        )
        #: A kernel's offsets are the tool's to choose, and its protocol is XRT's.
        self.has_drivers = self.shell.has_slave and not self.shell.is_kernel
        self.builds_bitstream = self.has_overlay and "implement" in settings.steps
        # Vivado places and routes the whole overlay, so the block need not go through that alone.
        steps = (
            "export" if self.builds_bitstream and step == "implement" else step for step in settings.steps
        )
        self.steps = tuple(dict.fromkeys(steps))
        if settings.linked_for and not self.has_host:
            raise ConfigError(
                f"mode {settings.mode!r} needs a kernel that XRT can start, "
                "with its arrays on m_axi and its scalar inputs on s_axilite",
                layout.design.top.span,
                remedy='use mode="export" for an .xo or IP to connect yourself, or "cosim" to simulate it',
            )

    @property
    def tcl_commands(self) -> list[list[str]]:
        """The ways to run `run.tcl`. Vitis 2025.1 has `vitis-run` alone."""
        if self.settings.is_vivado_hls:
            return [["vivado_hls", "-f", "run.tcl"]]
        return [["vitis_hls", "-f", "run.tcl"], ["vitis-run", "--mode", "hls", "--tcl", "run.tcl"]]

    @property
    def solution(self) -> str:
        """The folder of the HLS tool's results."""
        if self.settings.linked_for:
            return "/".join([f"vpp.prj/{self.settings.linked_for}/work", *[self.top] * 3, "solution"])
        return "unified.prj/hls" if self.settings.unified else "out.prj/solution1"

    @property
    def cosimulates(self) -> bool:
        return "cosim" in self.steps and not self.settings.linked_for

    @property
    def takes_arguments(self) -> bool:
        """Whether the test bench runs on this machine. On an ARM system the XRT host runs on the board."""
        if self.settings.linked_for:
            return not self.settings.board.processor
        return "csim" in self.steps or "cosim" in self.steps

    @property
    def products(self) -> list[str]:
        if self.settings.linked_for:
            return [f"vpp.prj/{self.settings.linked_for}/{self.top}.xclbin"]
        return [f"{self.top}.bit", f"{self.top}.hwh"] * self.builds_bitstream

    def stages(self, has_arguments: bool) -> list[Stage]:
        """What a call does. A card is used only when there are arguments for it."""
        linked_for = self.settings.linked_for
        if linked_for:
            emulates = linked_for != "hw"
            build = Stage("xclbin", f"v++ for {linked_for}", (("v++",),))
            run = Stage("run", f"running under {linked_for}", (("emconfigutil",),) * emulates)
            return [build, run] if has_arguments or (emulates and self.takes_arguments) else [build]
        if self.settings.unified:
            first = Stage("unified", "Vitis HLS", (("vitis-run",), ("v++",)))
        else:
            title = "Vivado HLS" if self.settings.is_vivado_hls else "Vitis HLS"
            first = Stage("hls", title, (tuple(command[0] for command in self.tcl_commands),))
        return [first, *[Stage("bitstream", "Vivado", (("vivado",),))] * self.builds_bitstream]
