"""What `target`, `mode` and `configs` ask for, checked."""

from __future__ import annotations

import math
from dataclasses import dataclass

from allo_like.errors import ConfigError
from allo_like.hardware.devices import DEVICES
from allo_like.targets import BuildOptions

_PARTS = {name: device.part for name, device in DEVICES.items() if device.fabric.name != "ecp5"}

#: In the order in which `run.tcl` takes them.
_STEPS = ("csim", "csynth", "cosim", "export", "implement")
_COMMON = {"csim": ("csim",), "csyn": ("csynth",), "cosim": ("csynth", "cosim")}
_VIVADO_HLS = {
    **_COMMON,
    "impl": ("csynth", "implement"),
    "hw": ("csynth", "export"),
    "debug": ("csynth",),
    "custom": (),
}
#: The steps of each mode of each target.
_MODES: dict[str, dict[str, tuple[str, ...]]] = {
    "vhls": _VIVADO_HLS,
    "vivado_hls": _VIVADO_HLS,
    "vitis_hls": {**_COMMON, "sw_emu": ("csim",), "hw_emu": ("csynth", "cosim"), "hw": ("csynth", "export")},
    "pynq": {**_COMMON, "impl": ("csynth", "implement")},
}
#: The last three shape only the XRT host and the AXI wrappers of Allo's projects, and change nothing here.
_CONFIGS = ("device", "frequency", "num_output_args", "mappings", "hbm_mapping")


@dataclass(frozen=True)
class Settings:
    target: str
    mode: str | None
    steps: tuple[str, ...]
    part: str
    megahertz: float

    @property
    def is_vivado_hls(self) -> bool:
        return _MODES[self.target] is _VIVADO_HLS

    @property
    def uses_gxx(self) -> bool:
        """Whether a call is our own C simulation. Every other mode is the vendor tool's."""
        return self.mode == "csim"

    @property
    def has_axi(self) -> bool:
        return not self.is_vivado_hls

    @property
    def width_limit(self) -> int:
        return 32768 if self.is_vivado_hls else 4096


def settings_of(options: BuildOptions) -> Settings:
    for key in options.configs:
        if key not in _CONFIGS:
            raise ConfigError(f"{options.target} has no config {key!r}", remedy=f"use: {', '.join(_CONFIGS)}")
    device = options.configs.get("device", "u280")
    if not isinstance(device, str) or device not in _PARTS:
        raise ConfigError(
            f"{options.target} has no device {device!r}", remedy=f"use one of: {', '.join(_PARTS)}"
        )
    frequency = options.configs.get("frequency", 300)
    if isinstance(frequency, bool) or not isinstance(frequency, int | float) or not 0 < frequency < math.inf:
        raise ConfigError(f"the frequency is {frequency!r}", remedy="give a positive number of MHz")
    if options.project is not None and options.mode is None:
        raise ConfigError("a project needs a mode", remedy='add one, such as mode="csyn"')
    return Settings(options.target, options.mode, _steps(options), _PARTS[device], frequency)


def _steps(options: BuildOptions) -> tuple[str, ...]:
    modes = _MODES[options.target]
    wanted: set[str] = set()
    for mode in [] if options.mode is None else str(options.mode).split("|"):
        if mode.strip() not in modes:
            raise ConfigError(
                f"{options.target} has no mode {mode!r}",
                remedy=f"use one of {', '.join(modes)}, or several joined by |",
            )
        wanted.update(modes[mode.strip()])
    return tuple(step for step in _STEPS if step in wanted)
