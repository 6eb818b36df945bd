"""A sliding window over a stream of pixels, with a border, at one beat of several pixels a cycle."""

from collections import defaultdict
from functools import cache

import numpy as np

from allo_like.errors import KernelError
from allo_like.ir.scalars import AlloType, Annotation, holding
from allo_like.ir.sizes import Size, most
from allo_like.ir.types import ConstExpr, Stateful, Stream, UInt, int32
from allo_like.template import generic, meta_for, meta_if, refuses_to_wrap

#: Each with NumPy's name for it.
BORDERS = {"constant": "constant", "replicate": "edge", "reflect": "reflect", "symmetric": "symmetric"}


def _beat(dtype: AlloType, lanes: int) -> AlloType | Annotation:
    if lanes < 1:
        raise KernelError(f"a beat has one or more pixels, not {lanes}")
    return dtype if lanes == 1 else dtype[lanes]


def _radius(size: int) -> int:
    if size < 1 or size % 2 == 0:
        raise KernelError(f"a window has an odd number of rows and of columns, not {size}")
    return size // 2


def _counter(last: int | Size) -> AlloType:
    return holding(0, most(last))


@cache
def _stand_ins(border: str, radius: int, lanes: int) -> list[list[tuple[int, int]]]:
    """For each place under the windows of one beat: what may stand in for it, and in which cases, as a mask.

    A stand-in is a place among the beats around this one, or -1 for the constant. A case is
    `before * (lanes + radius) + after`: the beats before this one, and the pixels after its first.
    """
    if border not in BORDERS:
        raise KernelError(f"there is no border {border!r}", remedy=f"use one of: {', '.join(BORDERS)}")
    lag = -(-radius // lanes)
    masks: list[dict[int, int]] = [defaultdict(int) for _ in range(lanes + 2 * radius)]
    for case, (before, after) in enumerate(np.ndindex(lag + 1, lanes + radius)):
        # Places count from 1 here, since the constant is 0.
        line = np.pad(np.arange((lag - before) * lanes, lag * lanes + after + 1) + 1, radius, BORDERS[border])
        for place, source in enumerate(line[before * lanes :][: len(masks)].tolist()):
            if source - 1 != lag * lanes - radius + place:
                masks[place][source - 1] |= 1 << case
    return [list(choices.items()) for choices in masks]


@generic("T", "BORDER", R=int32, P=int32, AT=int32)
def _bordered(line: "T[(2 * -(-R // P) + 1) * P]", case: "_counter((R + 1) * (P + R))", fill: "T") -> "T":
    """Place `AT` under the windows of the beat in the middle of `line`."""
    pixel: T = line[-(-R // P) * P - R + AT]
    with meta_for(len(_stand_ins(BORDER, R, P)[AT])) as choice:
        source, cases = _stand_ins(BORDER, R, P)[AT][choice]
        if cases >> case & 1:
            pixel = fill if source < 0 else line[source]
    return pixel


@generic("T", H=int32, W=int32, ROWS=int32, COLS=int32, P=int32, BORDER=str)
@refuses_to_wrap("fill")
def sliding_window(pixels: "Stream[_beat(T, P)]", windows: "Stream[T[ROWS, COLS + P - 1]]", fill: "T" = 0):
    """Takes one H by W image, P pixels a beat, and gives for each beat the pixels under its P windows."""
    RY: ConstExpr[int32] = _radius(ROWS)
    RX: ConstExpr[int32] = _radius(COLS)
    BEATS, LAG, BITS = (W + P - 1) // P, (RX + P - 1) // P, T.bits
    # What an earlier image left in these is never chosen, so no call has to clear them.
    lines: UInt(max(1, 2 * RY * P * BITS))[most(BEATS)] @ Stateful
    recent: T[ROWS, (2 * LAG + 1) * P] @ Stateful
    column: T[ROWS] @ Stateful
    window: T[ROWS, COLS + P - 1] @ Stateful
    # The beat that comes in, which runs on below the image until the last window is out. All counters go
    # up, so a free-running design reads no size before the image's first pixel.
    x: _counter(BEATS) = 0
    y: _counter(H + RY + LAG + 1) = 0
    # The beat that goes out, LAG behind it and RY rows above.
    behind: _counter(LAG) = 0
    x_out: _counter(BEATS) = 0
    y_out: _counter(H) = 0
    while y_out < H:
        beat: UInt(P * BITS) = 0
        if y < H:
            item = pixels.get()
            with meta_for(P) as lane:
                beat[lane * BITS : (lane + 1) * BITS] = (item if P == 1 else item[lane]).bitcast(UInt(BITS))
        # The oldest row is in the low bits.
        rows: UInt(ROWS * P * BITS) = beat
        with meta_if(RY > 0):
            rows = lines[x] | beat << 2 * RY * P * BITS
            lines[x] = rows >> P * BITS
        edge = min(max(y - RY, 0), RY) * (RY + 1) + min(max(H - 1 - y + RY, 0), RY)
        with meta_for(P) as lane:
            with meta_for(ROWS) as row:
                low = (row * P + lane) * BITS
                column[row] = rows[low : low + BITS].bitcast(T)
            with meta_for(ROWS) as row:
                with meta_for(2 * LAG) as age:
                    recent[row, age * P + lane] = recent[row, (age + 1) * P + lane]
                recent[row, 2 * LAG * P + lane] = _bordered[T, BORDER, RY, 1, row](column, edge, fill)
        if y >= RY and behind == LAG:
            side = min(x_out, LAG) * (P + RX) + min(W - x_out * P, P + RX) - 1
            with meta_for(ROWS) as row, meta_for(COLS + P - 1) as place:
                window[row, place] = _bordered[T, BORDER, RX, P, place](recent[row], side, fill)
            windows.put(window)
            if x_out == BEATS - 1:
                x_out, y_out = 0, y_out + 1
            else:
                x_out += 1
        elif y >= RY:
            behind += 1
        if x == BEATS - 1:
            x, y = 0, y + 1
        else:
            x += 1
