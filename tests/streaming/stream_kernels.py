"""Small designs with top-level streams, which several test files use."""

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Axis, Int, Live, Status, Stream, float32, int8, int16, int32, uint8, uint16
from allo_like.runtime.interpreted import InterpretedModule

TARGETS = ["interpreter", "llvm", "vitis_hls", "verilog"]
Pixels = Axis(uint8[2], user=1, last=True, keep=True)


def built(kernel, target, **configs):
    s = allo.customize(kernel)
    if target == "interpreter":
        return InterpretedModule(s.design)
    return s.build(target, "csim" if target == "vitis_hls" else None, configs=configs)


def accumulate(x: Stream[int16], y: Stream[int32], gain: Live[int8[2]], count: Status[uint16], offset: int8):
    total: int32 = 0
    seen: uint16 = 0
    while True:
        sample = x.get()
        gain.swap()
        total += sample * gain[0] + gain[1] + offset
        y.put(total)
        seen += 1
        count.put(seen)


@df.region()
def brighten(source: Stream[Pixels], sink: Stream[Pixels], lift: Live[uint8], scale: uint8):
    between: Stream[Pixels, 2]

    @df.kernel(mapping=[1])
    def add():
        while True:
            beat = source.get()
            if beat.user:
                lift.swap()
            between.put(beat.data + lift, user=beat["user"], last=beat.last, keep=beat.keep)

    @df.kernel(mapping=[1])
    def multiply():
        while True:
            beat = between.get()
            sink.put({"data": beat.data * scale, "user": beat.user, "last": beat.last, "keep": beat.keep})


def three_items(x: Stream[float32], y: Stream[Int(70)[2]], shift: Live[uint8]) -> int32:
    pair: Int(70)[2] = 0
    for i in range(3):
        whole: Int(70) = x.get()
        pair[i % 2] = whole << shift
        y.put(pair)
    return shift


@df.region()
def merge(a: Stream[int32], b: Stream[int32], y: Stream[int32]):
    merged: Stream[int32, 2]

    @df.kernel(mapping=[1])
    def choose():
        full: bool = False
        item: int32 = 0
        while True:
            if not full:
                full, item = a.try_get()
            if not full:
                full, item = b.try_get()
            if full:
                full = not merged.try_put(item)

    @df.kernel(mapping=[1])
    def forward():
        while True:
            y.put(merged.get())


@df.region()
def deserted(x: Stream[int32], y: Stream[int32]):
    between: Stream[int32, 2]

    @df.kernel(mapping=[1])
    def writer():
        while True:
            item = x.get()
            between.put(item)
            y.put(item)

    @df.kernel(mapping=[1])
    def reader():
        between.get()


def counter(y: Stream[uint8]):
    n: uint8 = 0
    while True:
        y.put(n)
        n += 1


@df.region()
def crossed(x: Stream[int32], y: Stream[int32]):
    early: Stream[int32, 2]
    late: Stream[int32, 2]

    @df.kernel(mapping=[1])
    def writer():
        while True:
            for _ in range(6):
                early.put(x.get())
            late.put(0)

    @df.kernel(mapping=[1])
    def reader():
        while True:
            total: int32 = late.get()
            for _ in range(6):
                total += early.get()
            y.put(total)
