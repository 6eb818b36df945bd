"""Asks which vendor tools are installed."""

import shutil

#: Vitis 2025.1 has `vitis-run` in place of `vitis_hls`.
_PROGRAMS = {
    "vhls": ("vivado_hls",),
    "vitis_hls": ("vitis_hls", "vitis-run"),
    "pynq": ("vitis_hls", "vitis-run"),
}


def is_available(backend: str = "vivado_hls") -> bool:
    """Whether the tool of a target is on PATH. `mode="csim"` and writing a project need none."""
    return any(shutil.which(program) for program in _PROGRAMS.get(backend, (backend,)))
