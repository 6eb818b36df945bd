"""The HLS targets: C++ and projects for Vivado HLS and Vitis HLS, and C simulation with g++."""

from hls_backends.vitis.module import HLSModule, build

__all__ = ["HLSModule", "build"]
