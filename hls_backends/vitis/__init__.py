"""The HLS targets: C++ and projects for Vivado HLS and Vitis HLS, and C simulation with g++."""

from hls_backends.vitis.module import HLSModule, build
from hls_backends.vitis.reports import VendorReport, read_cosimulation, read_synthesis

__all__ = ["HLSModule", "VendorReport", "build", "read_cosimulation", "read_synthesis"]
