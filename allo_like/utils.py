"""Helpers for the code that calls kernels."""

from typing import Any

import numpy as np


def get_np_struct_type(bits: int) -> np.dtype[Any]:
    """The dtype of arrays of integers wider than 64 bits: one field for each byte, the lowest first."""
    return np.dtype([(f"f{byte}", np.uint8) for byte in range(-(-bits // 8))])
