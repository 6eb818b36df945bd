"""The processes that feed an output-stationary array from the host's memory, in whole bursts.

A *panel* is the few tiles of C's columns whose part of a row of B fills a bus. That part of B stays on the
chip while all of A goes by. A tile's rows of A arrive one after another, and leave as columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import allo_like as allo
from allo_like.ir.types import Stream
from allo_like.library.gemm_plan import Plan, at_least, tiles


class Panels(NamedTuple):
    load_a: Callable[..., object]
    turn_a: Callable[..., object]
    load_b: Callable[..., object]
    store_c: Callable[..., object]


def panel_processes(p: Plan, finish: Callable[..., object]) -> Panels:
    M, N, K, ROWS, COLS, TURNS, RUN, WIDE = p.M, p.N, p.K, p.rows, p.cols, p.taking_turns, p.run, p.panel
    DOWN, ACROSS, RUNS = p.down, p.across, tiles(K, p.run)
    PANELS, STEPS = tiles(ACROSS, WIDE), at_least(K, ROWS)

    def load_a(A: p.dtype[M, K], runs: Stream[p.dtype[RUN], 2][ROWS]):
        for _panel, down, i, part, turn in allo.grid(PANELS, DOWN, ROWS, RUNS, TURNS, pipeline=True):
            m = (down * TURNS + turn) * ROWS + i
            run: p.dtype[RUN]
            for k in range(RUN):
                run[k] = A[m, part * RUN + k] if m < M and part * RUN + k < K else 0
            runs[i].put(run)

    def turn_a(runs: Stream[p.dtype[RUN], 2][ROWS], columns: Stream[p.dtype[ROWS], 2]):
        latest: p.dtype[TURNS, ROWS, RUN]
        kept: p.dtype[K, TURNS, ROWS]
        for panel, _down in allo.grid(PANELS, DOWN):
            for tile in range(min(WIDE, ACROSS - panel * WIDE)):
                for k, turn in allo.grid(STEPS, TURNS, pipeline=True):
                    column: p.dtype[ROWS] = 0
                    if k < K:
                        if tile == 0:
                            for i in range(ROWS):
                                run: p.dtype[RUN]
                                if k % RUN == 0:
                                    run = runs[i].get()
                                    latest[turn, i] = run
                                else:
                                    run = latest[turn, i]
                                column[i] = run[k % RUN]
                            kept[k, turn] = column
                        else:
                            column = kept[k, turn]
                    columns.put(column)

    def load_b(B: p.dtype[K, N], rows: Stream[p.dtype[COLS], 2]):
        kept: p.dtype[K, WIDE, COLS]
        for panel, down in allo.grid(PANELS, DOWN):
            for tile in range(min(WIDE, ACROSS - panel * WIDE)):
                for k in range(STEPS, pipeline=True):
                    row: p.dtype[COLS] = 0
                    if k < K:
                        if down == 0 and tile == 0:
                            for part, j in allo.grid(WIDE, COLS):
                                n = (panel * WIDE + part) * COLS + j
                                value: p.dtype = B[k, n] if n < N else 0
                                kept[k, part, j] = value
                                if part == 0:
                                    row[j] = value
                        else:
                            row = kept[k, tile]
                    rows.put(row)

    def store_c(sums: Stream[p.acc[COLS], 2], C: p.out[M, N], channels: p.channel[N]):
        for panel, down in allo.grid(PANELS, DOWN):
            for tile in range(min(WIDE, ACROSS - panel * WIDE)):
                for i, turn in allo.grid(ROWS, TURNS, pipeline=True):
                    m = (down * TURNS + turn) * ROWS + i
                    totals: p.acc[COLS] = sums.get()
                    for j in range(COLS):
                        n = (panel * WIDE + tile) * COLS + j
                        if m < M and n < N:
                            result: p.out = finish(totals[j], channels, n)
                            C[m, n] = result

    return Panels(load_a, turn_a, load_b, store_c)
