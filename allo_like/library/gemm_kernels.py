"""The two dataflows of `systolic_gemm`, in the language.

Every process runs the same loops, one iteration a cycle, so tiles follow each other without a gap and
the Verilog target can put the whole array in lock step. Edge tiles are padded with zeros.
"""

from collections.abc import Callable

import allo_like as allo
from allo_like import dataflow as df
from allo_like.ir.types import Stream, index, int16
from allo_like.library.gemm_panels import panel_processes
from allo_like.library.gemm_plan import Plan, at_least, tiles


def unchanged(p: Plan) -> Callable[..., object]:
    """The last step of a product that has no epilogue."""

    def finish(total: p.acc, channels: p.channel[p.N], n: index) -> p.acc:
        return total

    return finish


def _operations(p: Plan) -> tuple[Callable[..., object], ...]:
    def word_of(B: p.dtype[p.K, p.N], k: index, n: index) -> p.word:
        word: p.word = 0
        with allo.meta_for(p.lanes) as lane:
            if k < p.K and n + lane < p.N:
                with allo.meta_if(lane == 0):
                    word = B[k, n]
                with allo.meta_else():
                    word += B[k, n + 1] << 16
        return word

    def add_products(a: p.dtype, b: p.word, sums: p.acc[p.lanes]):
        with allo.meta_if(p.lanes == 1):
            sums[0] += a * b
        with allo.meta_else():
            # The low product borrows from the high one when it is negative.
            both = a * b
            low: int16 = both
            high: int16 = (both >> 16) + both[15]
            sums[0] += low
            sums[1] += high

    return word_of, add_products


def output_stationary(p: Plan, finish: Callable[..., object]) -> Callable[..., object]:
    """Each PE keeps the sums of its elements of C, while A moves east and B moves south."""
    word_of, add_products = _operations(p)
    load_a, turn_a, load_b, store_c = panel_processes(p, finish)
    M, N, K, ROWS, WIDTH, LANES = p.M, p.N, p.K, p.rows, p.width, p.lanes
    DOWN, ACROSS, TURNS = p.down, p.across, p.taking_turns
    # A column hands over one row of sums a step, during the last ROWS steps of the next tile.
    STEPS = at_least(K, ROWS)

    @df.region()
    def array(A: p.dtype[M, K], B: p.dtype[K, N], C: p.out[M, N], channels: p.channel[N]):
        west: Stream[p.dtype, p.depth][ROWS, WIDTH]
        north: Stream[p.word, p.depth][ROWS, WIDTH]
        finished: Stream[p.acc, p.depth][ROWS, WIDTH, LANES]
        columns: Stream[p.acc, p.depth][WIDTH, LANES]
        with allo.meta_if(p.off_chip):
            a_runs: Stream[p.dtype[p.run], p.runs_ahead][ROWS]
            a_columns: Stream[p.dtype[ROWS], 2]
            b_rows: Stream[p.dtype[p.cols], 2]
            c_rows: Stream[p.acc[p.cols], ROWS * TURNS + 2]

            @df.kernel(mapping=[1])
            def fetch_a():
                load_a(A, a_runs)

            @df.kernel(mapping=[1])
            def transpose_a():
                turn_a(a_runs, a_columns)

            @df.kernel(mapping=[1])
            def fetch_b():
                load_b(B, b_rows)

            @df.kernel(mapping=[1])
            def feed():
                row: p.dtype[p.cols]
                for _down, _across, _k, turn in allo.grid(DOWN, ACROSS, STEPS, TURNS, pipeline=True):
                    df.scatter(a_columns.get(), west[:, 0])
                    if turn == 0:
                        row = b_rows.get()
                    with allo.meta_for(WIDTH) as j:
                        with allo.meta_if(LANES == 1):
                            north[0, j].put(row[j])
                        with allo.meta_else():
                            north[0, j].put(row[2 * j] + (row[2 * j + 1] << 16))

            @df.kernel(mapping=[1])
            def drain():
                for _down, _across, k, _turn in allo.grid(DOWN, ACROSS, STEPS, TURNS, pipeline=True):
                    if k >= STEPS - ROWS:
                        totals: p.acc[p.cols]
                        with allo.meta_for(p.cols) as j:
                            totals[j] = columns[j // LANES, j % LANES].get()
                        c_rows.put(totals)

            @df.kernel(mapping=[1])
            def store():
                store_c(c_rows, C, channels)

        with allo.meta_else():

            @df.kernel(mapping=[1], args=[A, B])
            def feed(a: p.dtype[M, K], b: p.dtype[K, N]):
                for down, across, k, turn in allo.grid(DOWN, ACROSS, STEPS, TURNS):
                    with allo.meta_for(ROWS) as i:
                        m = (down * TURNS + turn) * ROWS + i
                        west[i, 0].put(a[m, k] if m < M and k < K else 0)
                    with allo.meta_for(WIDTH) as j:
                        north[0, j].put(word_of(b, k, (across * WIDTH + j) * LANES))

            @df.kernel(mapping=[1], args=[C])
            def drain(c: p.out[M, N]):
                for down, across, k, turn in allo.grid(DOWN, ACROSS, STEPS, TURNS):
                    if k >= STEPS - ROWS:
                        m = (down * TURNS + turn) * ROWS + k - (STEPS - ROWS)
                        with allo.meta_for(p.cols) as j:
                            total: p.acc = columns[j // LANES, j % LANES].get()
                            if m < M and across * p.cols + j < N:
                                c[m, across * p.cols + j] = finish(total, channels, across * p.cols + j)

        @df.kernel(mapping=[ROWS, WIDTH])
        def pe():
            i, j = df.get_pid()
            kept: p.acc[TURNS, LANES]
            for _down, _across, k, turn in allo.grid(DOWN, ACROSS, STEPS, TURNS):
                a: p.dtype = west[i, j].get()
                b: p.word = north[i, j].get()
                if j + 1 < WIDTH:
                    west[i, j + 1].put(a)
                if i + 1 < ROWS:
                    north[i + 1, j].put(b)
                sums: p.acc[LANES]
                with allo.meta_for(LANES) as lane:
                    sums[lane] = kept[turn, lane] if k > 0 else 0
                add_products(a, b, sums)
                with allo.meta_for(LANES) as lane:
                    kept[turn, lane] = sums[lane]
                    if k == STEPS - 1:
                        finished[i, j, lane].put(sums[lane])

        @df.kernel(mapping=[WIDTH, LANES])
        def collect():
            j, lane = df.get_pid()
            for _down, _across, k, _turn in allo.grid(DOWN, ACROSS, STEPS, TURNS):
                if k >= STEPS - ROWS:
                    columns[j, lane].put(finished[k - (STEPS - ROWS), j, lane].get())

    return array


def weight_stationary(p: Plan, finish: Callable[..., object]) -> Callable[..., object]:
    """Each PE keeps an element of B, while A moves east and partial sums move south."""
    word_of, add_products = _operations(p)
    M, N, K, ROWS, WIDTH, LANES = p.M, p.N, p.K, p.rows, p.width, p.lanes
    DEEP, ACROSS = tiles(K, ROWS), tiles(N, p.cols)
    # A column takes one weight a step, each just before its PE needs it; and C has to be back in time.
    STEPS = at_least(M, max(ROWS, p.turns))

    @df.region()
    def array(A: p.dtype[M, K], B: p.dtype[K, N], C: p.out[M, N], channels: p.channel[N]):
        west: Stream[p.dtype, p.depth][ROWS, WIDTH]
        weights: Stream[p.word, p.depth][ROWS, WIDTH]
        south: Stream[p.acc, p.depth][ROWS, WIDTH, LANES]

        @df.kernel(mapping=[1], args=[A])
        def feed(a: p.dtype[M, K]):
            for _across, deep, m in allo.grid(ACROSS, DEEP, STEPS):
                with allo.meta_for(ROWS) as i:
                    west[i, 0].put(a[m, deep * ROWS + i] if m < M and deep * ROWS + i < K else 0)

        @df.kernel(mapping=[1], args=[B])
        def load(b: p.dtype[K, N]):
            for across, deep, m in allo.grid(ACROSS, DEEP, STEPS):
                if m < ROWS:
                    with allo.meta_for(WIDTH) as j:
                        weights[m, j].put(word_of(b, deep * ROWS + m, (across * WIDTH + j) * LANES))

        @df.kernel(mapping=[ROWS, WIDTH])
        def pe():
            i, j = df.get_pid()
            for _across, _deep in allo.grid(ACROSS, DEEP):
                b: p.word = weights[i, j].get()
                for _m in range(STEPS):
                    a: p.dtype = west[i, j].get()
                    if j + 1 < WIDTH:
                        west[i, j + 1].put(a)
                    sums: p.acc[LANES]
                    with allo.meta_for(LANES) as lane:
                        sums[lane] = south[i - 1, j, lane].get() if i > 0 else 0
                    add_products(a, b, sums)
                    with allo.meta_for(LANES) as lane:
                        south[i, j, lane].put(sums[lane])

        @df.kernel(mapping=[1], args=[C])
        def drain(c: p.out[M, N]):
            partial: p.acc[M, p.cols]
            for across, deep, m in allo.grid(ACROSS, DEEP, STEPS):
                with allo.meta_for(p.cols) as j:
                    part: p.acc = south[ROWS - 1, j // LANES, j % LANES].get()
                    n = across * p.cols + j
                    if m < M and n < N:
                        with allo.meta_if(p.has_epilogue):
                            total: p.acc = (partial[m, j] if deep > 0 else 0) + part
                            partial[m, j] = total
                            if deep == DEEP - 1:
                                c[m, n] = finish(total, channels, n)
                        with allo.meta_else():
                            c[m, n] = (c[m, n] if deep > 0 else 0) + part

    return array
