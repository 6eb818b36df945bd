"""Estimates of the LUTs and block RAMs that Yosys makes of one bank. Sizes may be NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allo_like.hardware.devices import Fabric

Counts = NDArray[Any]

#: The widths and depths of a block of 18 kbit. The first takes both its ports.
_ASPECTS = ((36, 512), (18, 1024), (9, 2048), (4, 4096), (2, 8192), (1, 16384))
DEEPEST_BLOCK = _ASPECTS[-1][1]
#: Left to itself, Yosys gives up about so many LUTs of RAM for one block.
_LUTS_FOR_A_BLOCK = {6: 129, 4: 190}


def lut_ram(words: ArrayLike, bits: int, fabric: Fabric, readers: ArrayLike = 1) -> Counts:
    """A single word is a register."""
    depth = np.asarray(words)
    if fabric.lut_inputs == 6:
        pieces = np.ceil(depth / 64)
        cells = np.where(depth <= 32, 8 * -(-bits // 14), 8 * -(-bits // 7) * pieces)
    else:
        pieces = np.ceil(depth / 16)
        cells = 6 * -(-bits // 4) * pieces
    choosing = np.where(pieces > 1, np.ceil(pieces / (fabric.lut_inputs / 2)) * bits + pieces, 0)
    luts: Counts = np.where(depth > 1, np.asarray(readers) * (cells + choosing), 0)
    return luts


def block_ram(words: ArrayLike, bits: int, readers: ArrayLike = 1) -> tuple[Counts, Counts]:
    """The LUTs that join the blocks, and the blocks."""
    depth = np.asarray(words)
    widest, *others = (-(-bits // width) * np.ceil(depth / size) for width, size in _ASPECTS)
    blocks = np.min(others, axis=0)
    blocks = np.where(np.asarray(readers) > 1, blocks, np.minimum(widest, blocks))
    # Yosys cuts a deep memory by rows as well as by columns.
    is_deep = depth > 1024
    return np.where(is_deep, 6 * blocks + bits, 0), np.where(
        depth > 1, np.ceil(blocks * (1 + 0.15 * (depth > 2048))), 0
    )


def ram_area(words: ArrayLike, bits: int, fabric: Fabric, readers: ArrayLike = 1) -> tuple[Counts, Counts]:
    """LUTs and blocks where Yosys chooses. Near the point at which it changes its mind, both count."""
    luts, (joining, blocks) = lut_ram(words, bits, fabric, readers), block_ram(words, bits, readers)
    ratio = luts / np.maximum(blocks * _LUTS_FOR_A_BLOCK[fabric.lut_inputs], 1)
    return np.where(ratio < 1.6, luts, joining), np.where(ratio > 0.7, blocks, 0)


def rom_area(words: ArrayLike, bits: int, fabric: Fabric) -> tuple[Counts, Counts]:
    depth = np.asarray(words)
    luts = bits * np.ceil(depth / 2**fabric.lut_inputs) * np.where(depth > 2**fabric.lut_inputs, 1.6, 1)
    joining, blocks = block_ram(depth, bits)
    ratio = depth * bits / 2**fabric.lut_inputs / np.maximum(blocks * 129, 1)
    return np.where(depth > 1, np.where(ratio < 1.3, luts, joining), 0), np.where(ratio > 0.8, blocks, 0)
