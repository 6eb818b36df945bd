"""The HLS targets: C++ and projects for Vivado HLS and Vitis HLS, and C simulation with g++."""

from importlib import import_module
from typing import Any

from hls_backends.vitis.module import HLSModule, build

__all__ = ["HLSModule", "VendorReport", "build", "read_cosimulation", "read_synthesis"]


def __getattr__(name: str) -> Any:
    """The readers of the vendor's reports, which a build should not wait for."""
    if name in __all__:
        return getattr(import_module("hls_backends.vitis.reports"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
