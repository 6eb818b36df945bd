"""Regions in Allo's style, each with inputs and the outputs that NumPy expects of them."""

import numpy as np

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import ConstExpr, Fixed, Stateful, Stream, UInt, float32, int8, int16, int32

PROGRAMS = {}


def program(make):
    """`make(rng)` gives a region, its arguments, and what the last argument must hold afterwards."""
    PROGRAMS[make.__name__] = make
    return make


def integers(rng, *shape, dtype=np.int32):
    return rng.integers(-9, 10, shape).astype(dtype)


@program
def producer_consumer(rng):
    M, N = 4, 3

    @df.region()
    def top(A: float32[M, N], B: float32[M, N]):
        pipe: Stream[float32, 4]

        @df.kernel(mapping=[1], args=[A])
        def producer(local_A: float32[M, N]):
            for i, j in allo.grid(M, N):
                out: float32 = local_A[i, j]
                pipe.put(out)

        @df.kernel(mapping=[1], args=[B])
        def consumer(local_B: float32[M, N]):
            for i, j in allo.grid(M, N):
                data = pipe.get()
                local_B[i, j] = data + 1

    A = rng.random((M, N), np.float32)
    return top, [A, np.zeros_like(A)], A + 1


def systolic_region(M, N, K):
    P0, P1 = M + 2, N + 2

    @df.region()
    def top(A: int32[M, K], B: int32[K, N], C: int32[M, N]):
        fifo_A: Stream[int32, 4][P0, P1]
        fifo_B: Stream[int32, 4][P0, P1]

        @df.kernel(mapping=[P0, P1], args=[A, B, C])
        def gemm(local_A: int32[M, K], local_B: int32[K, N], local_C: int32[M, N]):
            i, j = df.get_pid()
            with allo.meta_if(i in {0, M + 1} and j in {0, N + 1}):
                pass
            with allo.meta_elif(j == 0):
                for k in range(K):
                    fifo_A[i, j + 1].put(local_A[i - 1, k])
            with allo.meta_elif(i == 0):
                for k in range(K):
                    fifo_B[i + 1, j].put(local_B[k, j - 1])
            with allo.meta_elif(i == M + 1):
                for k in range(K):
                    fifo_B[i, j].get()
            with allo.meta_elif(j == N + 1):
                for k in range(K):
                    a: int32 = fifo_A[i, j].get()
            with allo.meta_else():
                c: int32 = 0
                for k in range(K):
                    a: int32 = fifo_A[i, j].get()
                    b: int32 = fifo_B[i, j].get()
                    c += a * b
                    fifo_A[i, j + 1].put(a)
                    fifo_B[i + 1, j].put(b)
                local_C[i - 1, j - 1] = c

    return top


@program
def systolic(rng):
    A, B = integers(rng, 2, 5), integers(rng, 5, 3)
    return systolic_region(2, 3, 5), [A, B, np.zeros((2, 3), np.int32)], A @ B


@program
def tiled_systolic(rng):
    M, N, K, Mt, Nt = 4, 6, 3, 2, 2

    @df.region()
    def top(A: int8[M, K], B: int8[K, N], C: int16[M, N]):
        east: Stream[int8, 2][Mt, Nt]
        south: Stream[int8, 2][Mt, Nt]

        @df.kernel(mapping=[Mt, Nt], args=[A, B, C])
        def pe(X: int8[M, K], W: int8[K, N], Y: int16[M, N]):
            i, j = df.get_pid()
            for m, n in allo.grid(M // Mt, N // Nt):
                total: int16 = 0
                for k in range(K):
                    a: int8 = X[m * Mt + i, k] if j == 0 else east[i, j - 1].get()
                    b: int8 = W[k, n * Nt + j] if i == 0 else south[i - 1, j].get()
                    total += a * b
                    if j < Nt - 1:
                        east[i, j].put(a)
                    if i < Mt - 1:
                        south[i, j].put(b)
                Y[m * Mt + i, n * Nt + j] = total

    A, B = integers(rng, M, K, dtype=np.int8), integers(rng, K, N, dtype=np.int8)
    return top, [A, B, np.zeros((M, N), np.int16)], A.astype(np.int16) @ B


@program
def ping_pong(rng):
    @df.region()
    def top(step: int32, out: int32[6]):
        ping: Stream[int32, 1]

        @df.kernel(mapping=[1])
        def far():
            for _ in range(6):
                pong.put(ping.get() * 2 + step)

        pong: Stream[int32, 1]
        unused: Stream[int8, 2][3]

        @df.kernel(mapping=[1], args=[out])
        def near(result: int32[6]):
            ball: int32 = 1
            for n in range(6):
                ping.put(ball)
                ball = pong.get()
                result[n] = ball

    return top, [3, np.zeros(6, np.int32)], 4 * 2 ** np.arange(1, 7) - 3


@program
def ring(rng):
    P = 5

    def successor(i: int) -> int:
        return (i + 2) % P

    def weight(i):
        return i * i - 3

    @df.region()
    def top(A: int32[P], B: int32[P]):
        link: Stream[int32, 2][P]

        @df.kernel(mapping=[P], args=[A, B])
        def node(mine: int32[P], sums: int32[P]):
            i = allo.get_pid()
            w: ConstExpr[int32] = weight(i)
            token: int32 = mine[i] * w
            total: int32 = 0
            for _ in range(3):
                link[successor(i)].put(token)
                token = link[i].get()
                total += token
            sums[i] = total + mine[i - 1]

    A = integers(rng, P)
    tokens = A * weight(np.arange(P))
    return top, [A, np.zeros_like(A)], sum(np.roll(tokens, 2 * hop) for hop in (1, 2, 3)) + np.roll(A, 1)


@program
def gather_scatter(rng):
    P = 3

    @df.region()
    def top(A: int32[4, P], B: int32[4, P]):
        down: Stream[int32, 2][P]
        up: Stream[int32, 2][2, P]

        @df.kernel(mapping=[1], args=[A])
        def deal(source: int32[4, P]):
            for t in range(4):
                df.scatter(source[t], down[:])

        @df.kernel(mapping=[P])
        def scale():
            p = df.get_pid()
            for _ in range(4):
                up[1, p].put(down[p].get() * (p + 1))

        @df.kernel(mapping=[1], args=[B])
        def collect(sink: int32[4, P]):
            for t in range(2):
                sink[2 * t] = df.gather(up[1, 0:P])
                row: int32[P] = df.gather([up[1, 0], up[1, 1], up[1, 2]])
                sink[2 * t + 1] = row

    A = integers(rng, 4, P)
    return top, [A, np.zeros_like(A)], A * np.arange(1, P + 1)


def block_region(T, M, N):
    @df.region()
    def top(A: T[3, M, N], B: T[3, M, N]):
        pipe: Stream[T[M, N], 2]

        @df.kernel(mapping=[1], args=[A])
        def producer(source: T[3, M, N]):
            block: T[M, N]
            for t in range(3):
                block[:] = source[t]
                pipe.put(block)
                block[0, 0] = 99

        @df.kernel(mapping=[1], args=[B])
        def consumer(sink: T[3, M, N]):
            for t in range(3):
                block: T[M, N] = pipe.get()
                for m, n in allo.grid(M, N):
                    sink[t, m, n] = block[m, n]

    return top


@program
def packed_blocks(rng):
    A = integers(rng, 3, 2, 3, dtype=np.int16)
    return block_region(int16, 2, 3), [A, np.zeros_like(A)], A


@program
def packed_float_blocks(rng):
    A = rng.standard_normal((3, 2, 2), np.float32)
    return block_region(float32, 2, 2), [A, np.zeros_like(A)], A


@program
def packed_fixed_blocks(rng):
    A = integers(rng, 3, 1, 3) / 4
    return block_region(Fixed(9, 2), 1, 3), [A, np.zeros_like(A)], A


@program
def large_blocks(rng):
    A = integers(rng, 3, 6, 6)
    return block_region(int32, 6, 6), [A, np.zeros_like(A)], A


@program
def stream_parameters(rng):
    def forward(source: Stream[int8, 2], sink: Stream[int8, 2], bias: int8):
        for _ in range(5):
            sink.put(source.get() + bias)

    def order(i):
        return [2, 0, 3, 1][i]

    @df.region()
    def top(A: UInt(8)[5], B: int8[5]):
        hops: Stream[int8, 2][4]

        @df.kernel(mapping=[1], args=[A])
        def feed(source: UInt(8)[5]):
            for n in range(5):
                hops[order(0)].put(source[n])

        @df.kernel(mapping=[3])
        def stage():
            i = df.get_pid()
            forward(hops[order(i)], hops[order(i + 1)], i)

        @df.kernel(mapping=[1], args=[B])
        def drain(sink: int8[5]):
            for n in range(5):
                sink[n] = hops[order(3)].get()

    A = rng.integers(0, 256, 5).astype(np.uint8)
    return top, [A, np.zeros(5, np.int8)], (A + 3).astype(np.int8)


@df.region()
@allo.generic("P", "N")
def add_chain(source: Stream[int32, 2], sink: "int32[N]"):
    link: Stream[int32, 1][P]

    @df.kernel(mapping=[P + 1], args=[sink])
    def adder(result: "int32[N]"):
        p = df.get_pid()
        for n in range(N):
            with allo.meta_if(p == 0):
                link[0].put(source.get())
            with allo.meta_elif(p < P):
                link[p].put(link[p - 1].get() + p)
            with allo.meta_else():
                result[n] = link[p - 1].get()


@program
def nested_regions(rng):
    @df.region()
    def top(A: int32[2, 4], B: int32[2, 4]):
        rows: Stream[int32, 2][2]

        @df.kernel(mapping=[2], args=[B])
        def lane(sink: int32[2, 4]):
            i = df.get_pid()
            add_chain[3, 4](rows[i], sink[i])

        @df.kernel(mapping=[1], args=[A])
        def feed(source: int32[2, 4]):
            for n in range(4):
                with allo.meta_for(2) as i:
                    rows[i].put(source[i, n])

    A = integers(rng, 2, 4)
    return top, [A, np.zeros_like(A)], A + 3


@program
def triangle(rng):
    """Groups that are not boxes, with shapes and counts that the ids decide."""
    P = 3

    @df.region()
    def top(A: int32[P, P], B: int32[P, P]):
        across: Stream[int32, 2][P, P]
        offsets: int32[P] = [5, 7, 11]
        scratch: int32[P] = 2

        @df.kernel(mapping=[P, P], args=[A, B])
        def cell(source: int32[P, P], sink: int32[P, P]):
            i, j = df.get_pid()
            with allo.meta_if(i < j):
                across[j, i].put(source[i, j])
                sink[i, j] = offsets[j - 1]
            with allo.meta_elif(i > j):
                sink[i, j] = across[i, j].get()
            with allo.meta_else():
                ones: int32[i + 1] = 1
                total: int32 = 0
                with allo.meta_for(i + 1) as n:
                    total += ones[n] * scratch[i]
                sink[i, j] = total

    A = integers(rng, P, P)
    expected = np.tril(A.T, -1) + np.diag([2, 4, 6]) + np.array([[0, 5, 7], [0, 0, 7], [0, 0, 0]])
    return top, [A, np.zeros_like(A)], expected


def counters_region():
    @df.region()
    def top(out: int32[3]):
        @df.kernel(mapping=[3], args=[out])
        def counter(counts: int32[3]):
            i = df.get_pid()
            count: int32 @ Stateful = 10
            count += i + 1
            counts[i] = count

    return top


@program
def stateful(rng):
    return counters_region(), [np.zeros(3, np.int32)], np.array([11, 12, 13])
