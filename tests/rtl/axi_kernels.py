"""Kernels that use the host's memory in every way that the compiler tells apart."""

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Int, Stream, float32, int8, int16, int32, uint8

#: Elements of int32 that are too many to copy to the chip.
LARGE = 70_000


def shared(s, width=None):
    for param in s.design.top.signature:
        if getattr(param, "shape", ()):
            s.interface(param.name, "m_axi", bundle="memory", width=width)
    return s


def uneven_lanes():
    def add(A: int16[1003], B: int16[1003], bias: int16) -> int16[1003]:
        C: int16[1003]
        for i in range(1003):
            C[i] = A[i] + B[i] + bias
        return C

    s = allo.customize(add)
    s.unroll("i", 6)
    return shared(s, 128)


def more_lanes_than_the_bus():
    def negate(A: int32[100], B: int32[100]):
        for i in range(100):
            B[i] = -A[i]

    s = allo.customize(negate)
    s.unroll("i", 5)
    return shared(s, 64)


def stencil():
    def blur(A: uint8[70, 67], B: int16[70, 67]):
        for i, j in allo.grid(70, 67):
            left: int16 = A[i, j - 1] if j > 0 else 0
            right: int16 = A[i, j + 1] if j < 66 else 0
            B[i, j] = left + 2 * A[i, j] + right

    return allo.customize(blur)


def in_place():
    def clear(A: Int(12)[3000]) -> int32:
        total: int32 = 0
        for i in range(3000):
            old: int32 = A[i]
            A[i] = i
            total += old
        return total

    return allo.customize(clear)


def conditional_stores():
    def keep(A: int8[5000], B: int8[5000], C: int8[5000]):
        n: int32 = 0
        for i in range(5000):
            if A[i] > 0:
                B[i] = A[i]
                C[n] = A[i]
                n += 1

    return allo.customize(keep)


def transposed():
    def transpose(A: float32[37, 41], B: float32[41, 37]):
        for i, j in allo.grid(37, 41):
            B[j, i] = A[i, j]

    return shared(allo.customize(transpose), 256)


def copied():
    def product(A: int8[9, 7], B: int8[7, 10], C: int32[9, 10]):
        for i, k, j in allo.grid(9, 7, 10):
            C[i, j] += A[i, k] * B[k, j]

    s = allo.customize(product)
    s.partition(s.C, allo.Partition.Cyclic, dim=2, factor=4)
    s.pack(s.B, axis=1, factor=4)
    return s


def wide_elements():
    def triple(A: Int(130)[50], B: Int(130)[50]):
        for i in range(50):
            B[i] = A[i] * 3

    return allo.customize(triple)


def tiles():
    def mirror(A: int8[40, 200], B: int8[40, 200]):
        for t in range(40):
            for i in range(200):
                B[t, i] = A[t, 199 - i] + B[t, i]

    s = allo.customize(mirror)
    for tile in (s.cache_read(s.A, axis="t"), s.buffer_at(s.B, "t")):
        s.pack(tile, axis=0, factor=8)
        s.dma_copy(tile)
        s.double_buffer(tile)
    return shared(s)


def histogram():
    def count(keys: int16[60], bins: int32[LARGE]):
        for i in range(60):
            if keys[i] != 0 and bins[(keys[i] & 7) * 9000] != 1:
                bins[(keys[i] & 7) * 9000] += keys[i]

    return allo.customize(count)


def chase():
    def follow(links: int32[LARGE]) -> int32:
        at: int32 = 0
        steps: int32 = 0
        while links[at] & 15 != 0 and steps < 20:
            at = links[at] & 0xFFFF
            steps += 1
        return at + steps

    return allo.customize(follow)


def stages():
    def swap(A: int32[2000], B: int32[2000]):
        for i in range(2000):
            B[i] = A[1999 - i]
        for j in range(2000):
            A[j] = j

    s = allo.customize(swap)
    s.dataflow("swap")
    return s


def kernels():
    @df.region()
    def rows(A: int32[3, 500], B: int32[3, 500]):
        links: Stream[int32, 2][3]

        @df.kernel(mapping=[3], args=[A])
        def read(a: int32[3, 500]):
            row = df.get_pid()
            for i in range(500):
                links[row].put(a[row, i])

        @df.kernel(mapping=[3], args=[B])
        def write(b: int32[3, 500]):
            row = df.get_pid()
            for i in range(500):
                b[2 - row, i] = links[row].get() + row

    return shared(df.customize(rows), 128)


def other_pins():
    def weigh(x: int16[6, 7], w: int8[7], table: int16[8], sums: int32[6], y: int16[6, 7]) -> int16[7, 6]:
        z: int16[7, 6]
        for i in range(6):
            sums[i] = 0
            for j in range(7):
                value: int16 = x[i, j] * w[j] + table[j]
                sums[i] += value
                y[i, j] = value
                z[j, i] = value
        return z

    s = allo.customize(weigh)
    for name, kind in {
        "x": "axis",
        "w": "s_axilite",
        "table": "ap_memory",
        "sums": "s_axilite",
        "y": "ap_fifo",
    }.items():
        s.interface(name, kind)
    s.interface("z", "axis", width=64)
    return s


def wide_streams():
    def double(x: int8[101], y: int8[101]):
        for i in range(101):
            y[i] = x[i] * 2

    s = allo.customize(double)
    s.unroll("i", 4)
    for name in "xy":
        s.interface(name, "axis", width=32)
    return s


def passes():
    def relax(A: int32[LARGE], B: int32[LARGE], rounds: uint8):
        for t in range((rounds & 1) + 2):
            for i in range(1, 40):
                B[i] = A[i - 1] + A[i + 1]
            B[7] = B[6] + t
            for j in range(t * 20):
                A[j] = B[39 - j] >> 1

    s = allo.customize(relax)
    s.unroll("i", 4)
    return shared(s, 128)


def loose_statements():
    def mix(A: int32[LARGE], B: int32[LARGE], C: int32[LARGE]):
        for i in range(5):
            B[12 - i] += C[32 - i]
            C[i + 20] = B[41] + 4
        A[14] += B[C[24] & 31]
        for j in range(5):
            C[j] = B[2 * j] + A[j]

    s = allo.customize(mix)
    s.dataflow("mix")
    return s


def late_writer():
    @df.region()
    def save(A: int32[8], B: int32[8]):
        saved: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[A])
        def overwrite(a: int32[8]):
            first: int32 = saved.get()
            for i in range(8):
                a[i] = first + i

        @df.kernel(mapping=[1], args=[A, B])
        def keep(a: int32[8], b: int32[8]):
            for i in range(8):
                b[i] = a[i]
            saved.put(5)

    return df.customize(save)


def branches():
    def clamp(x: int16[9], y: int16[9], wide: Int(70)) -> Int(70):
        for i in range(9):
            if x[i] > 99:
                y[i] = 99
            elif x[i] < 0:
                y[i] = 0
            else:
                y[i] = x[i]
        return wide + 1

    s = allo.customize(clamp)
    s.interface(s.y, "axis")
    return s


def sparse_rows():
    def multiply(lengths: uint8[6], values: int32[LARGE], weights: int32[LARGE], y: int32[6]):
        start: int32 = 5
        for row in range(6):
            total: int32 = 0
            for k in range(start, start + (lengths[row] & 31)):
                total += values[k] * weights[k + row]
            start += lengths[row]
            y[row] = total

    return shared(allo.customize(multiply), 64)


def until_settled():
    def relax(A: int32[LARGE], B: int32[LARGE]) -> int32:
        rounds: int32 = 0
        while A[20] & 7 != 3 and rounds < 3:
            for i in range(1, 40):
                B[i] = A[i - 1] + A[i + 1]
            if B[3] > 0:
                for j in range(40):
                    A[j] = B[39 - j + rounds] >> 1
            rounds += 1
        return rounds

    s = allo.customize(relax)
    s.unroll("i", 4)
    return s


def looked_up_rows():
    @df.region()
    def embed(keys: uint8[2, 3], table: int32[256, 300], out: int32[2, 3, 20]):
        @df.kernel(mapping=[2], args=[keys, table, out])
        def look_up(k: uint8[2, 3], t: int32[256, 300], o: int32[2, 3, 20]):
            lane = df.get_pid()
            for n in range(3):
                key: uint8 = k[lane, n]
                if key & 1:
                    for j in range(20):
                        o[lane, n, j] = t[key, j + n]

    return df.customize(embed)


#: Each schedule, and the arrays that do not stream as they are used.
CASES = {
    uneven_lanes: "",
    more_lanes_than_the_bus: "",
    stencil: "",
    in_place: "",
    conditional_stores: "",
    transposed: "",
    copied: "A B C",
    wide_elements: "",
    tiles: "",
    histogram: "bins",
    chase: "links",
    stages: "",
    kernels: "",
    other_pins: "z",
    wide_streams: "",
    passes: "",
    loose_statements: "B",
    late_writer: "A",
    branches: "",
    sparse_rows: "",
    until_settled: "",
    looked_up_rows: "",
}
