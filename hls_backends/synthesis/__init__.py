"""Area from Yosys and clock from nextpnr, for generated Verilog."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from allo_like.errors import ConfigError
from allo_like.hardware.devices import ECP5, Area, device_named
from hls_backends.manifest import Manifest
from hls_backends.synthesis import flow
from hls_backends.synthesis.cells import count
from hls_backends.synthesis.flow import PathStep
from hls_backends.synthesis.hierarchy import is_worth_splitting
from hls_backends.synthesis.surroundings import surround

#: Placements of one design differ by about a tenth, so one that misses its clock by less gets another try.
_SEEDS, _NEAR_MISS = (1, 2, 3), 0.9


@dataclass(frozen=True)
class Synthesis:
    """The design alone, without the memories of its arguments."""

    device: str
    #: With the LUTs that serve as shift registers, as RAM and, on ECP5, in carry chains.
    lut: int
    ff: int
    dsp: int
    #: In blocks of 18 kbit.
    bram: int
    uram: int
    #: A design with a latch is refused, so this is 0.
    latches: int
    cells: Mapping[str, int] = field(repr=False)
    #: After placing and routing.
    fmax_mhz: float | None = None
    critical_path: tuple[PathStep, ...] = field(default=(), repr=False)
    #: If not, each distinct module was mapped once, and counted as often as it is used.
    flattened: bool = True
    #: nextpnr's, for that placement.
    seed: int | None = None

    @property
    def fits(self) -> bool:
        return Area(self.dsp, self.lut, self.bram).fits(device_named(self.device).capacity)

    def __str__(self) -> str:
        lines = [f"{self.device}: {self.lut} LUT, {self.ff} FF, {self.dsp} DSP, {self.bram} BRAM (18 kbit)"]
        if self.uram:
            lines[0] += f", {self.uram} URAM"
        if not self.flattened:
            lines.append(
                "Each distinct module was synthesised once, and its cells multiplied by its instances."
            )
        if self.fmax_mhz is not None:
            lines.append(f"{self.fmax_mhz:.1f} MHz with seed {self.seed}, limited by this path:")
            lines += [
                f"  {step.arrival_ns:6.2f} ns  {step.kind:<8}  {step.name}" for step in self.critical_path
            ]
        return "\n".join(lines)


def synthesize(
    files: Mapping[str, str],
    manifest: Manifest,
    place: bool = False,
    device: str | None = None,
    flatten: bool | None = None,
) -> Synthesis:
    target = device_named(manifest.device if device is None else device)
    if target.fabric.name not in flow.FAMILIES:
        raise ConfigError(
            f"Yosys cannot map to {target.name}", remedy='use device="u280", whose cells are alike'
        )
    if place and target.fabric is not ECP5:
        raise ConfigError(f"no open tool places and times {target.name}", remedy='use device="ecp5-85f"')
    if flatten is None:
        flatten = place or not is_worth_splitting(files, manifest.top)
    cells = flow.map_cells(files, manifest.top, target.fabric.name, flatten)
    area = Synthesis(
        target.name,
        lut=count(cells, "lut"),
        ff=count(cells, "ff"),
        dsp=count(cells, "dsp"),
        bram=count(cells, "bram"),
        uram=count(cells, "uram"),
        latches=count(cells, "latch"),
        cells=cells,
        flattened=bool(flatten),
    )
    if not place:
        return area
    if not area.fits:
        room = target.capacity
        raise ConfigError(
            f"the design needs {area.lut} LUT, {area.dsp} DSP and {area.bram} BRAM, "
            f"and {target.name} has {room.lut}, {room.dsp} and {room.bram}",
            remedy="make it smaller, or leave `place` out to get the area alone",
        )
    timing = _best_placement(*surround(files, manifest), manifest.frequency_mhz)
    return replace(area, fmax_mhz=timing.fmax_mhz, critical_path=timing.critical_path, seed=timing.seed)


def _best_placement(files: Mapping[str, str], top: str, wanted_mhz: float) -> flow.Timing:
    tried: list[flow.Timing] = []
    for seed in _SEEDS:
        tried += flow.time_clocks(files, top, wanted_mhz, seed).values()
        if not _NEAR_MISS * wanted_mhz <= tried[-1].fmax_mhz < wanted_mhz:
            break
    return max(tried, key=lambda timing: timing.fmax_mhz)
