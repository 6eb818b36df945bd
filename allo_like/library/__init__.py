"""Kernels that ship with the language."""

from allo_like.library import nn
from allo_like.library.epilogue import Epilogue, requantizer
from allo_like.library.gemm import systolic_gemm
from allo_like.library.gemv import int8xint8_mat_vec, schedule_int8xint8_mat_vec
from allo_like.library.quantize import multipliers, requantize, requantize_channels, requantized
from allo_like.library.systolic import (
    PE_kernel,
    packed_int8xint8_systolic,
    packed_systolic,
    schedule_systolic,
    schedule_systolic_tile,
    systolic,
    systolic_tile,
)
from allo_like.library.window import sliding_window

__all__ = [
    "Epilogue",
    "PE_kernel",
    "int8xint8_mat_vec",
    "multipliers",
    "nn",
    "packed_int8xint8_systolic",
    "packed_systolic",
    "requantize",
    "requantize_channels",
    "requantized",
    "requantizer",
    "schedule_int8xint8_mat_vec",
    "schedule_systolic",
    "schedule_systolic_tile",
    "sliding_window",
    "systolic",
    "systolic_gemm",
    "systolic_tile",
]

# The function `systolic` hides its module, so it answers for it: `library.systolic.systolic_tile` works too.
vars(systolic).update({name: globals()[name] for name in __all__})
