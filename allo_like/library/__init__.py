"""Kernels that ship with the language."""

from allo_like.library.gemm import systolic_gemm

__all__ = ["systolic_gemm"]
