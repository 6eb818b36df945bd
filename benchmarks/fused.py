"""A fused float sum against separate multipliers and adders: `python benchmarks/fused.py --help`.

Each row is a matrix-vector product that takes `lanes` products a cycle. Its area includes the loops' control.
Its latency is the simulated cycles beyond one for each step.
"""

from typing import Annotated, Any

import numpy as np
import typer

import allo_like as allo
from allo_like.ir import types

#: Enough independent sums to fill a chain of 32 adders, were they to wait for it.
ROWS, STEPS = 256, 2

KERNEL = """
def top(A: T[M, N], x: T[N], y: T[M]):
    for i in range(M):
        for j in allo.reduction(N):
            y[i] += A[i, j] * x[j]
"""


def simulated(lanes: int, fused: bool, dtype: str, device: str, frequency: int) -> Any:
    """The product in Verilog, after one call on whole numbers, whose sums are exact."""
    names = {"allo": allo, "T": getattr(types, dtype), "M": ROWS, "N": STEPS * lanes}
    s = allo.customize(KERNEL, global_vars=names)
    outer, inner = s.split("j", lanes)
    s.reorder(outer, "i")
    if fused:
        s.fuse_sum(inner)
    s.pipeline("i")
    s.partition("A", allo.Partition.Cyclic, dim=2, factor=lanes)
    s.partition("x", allo.Partition.Cyclic, factor=lanes)
    hw: Any = s.build(target="verilog", configs={"device": device, "frequency": frequency})
    rng = np.random.default_rng(0)
    a, x = (rng.integers(-1, 2, shape).astype(dtype) for shape in ((ROWS, STEPS * lanes), STEPS * lanes))
    y = np.zeros(ROWS, dtype)
    hw(a, x, y)
    if not np.array_equal(y, a @ x):
        raise allo.SimulationError(f"the product with {lanes} lanes differs from NumPy")
    return hw


def main(
    lanes: Annotated[list[int] | None, typer.Argument(min=2, max=32, help="[default: 4 32]")] = None,
    dtype: str = "float32",
    device: str = "u280",
    frequency: int = 300,
    baseline: Annotated[bool, typer.Option(help="Also build the fewest lanes without fuse_sum")] = True,
    place: Annotated[bool, typer.Option(help="Also place and route; needs --device ecp5-85f")] = False,
) -> None:
    counts = sorted(lanes or [4, 32])
    print(f"{dtype} on {device} at {frequency} MHz")
    headings = ["sum", "lanes", "latency", "LUT", "LUT/lane", "FF", "DSP", *["MHz"] * place]
    print("".join(f"{heading:>10}" for heading in headings))
    for count, fused in [*[(counts[0], False)] * baseline, *((count, True) for count in counts)]:
        hw = simulated(count, fused, dtype, device, frequency)
        area = hw.synthesize(place=place)
        row = ["fused" if fused else "separate", count, hw.cycles - ROWS * STEPS, area.lut]
        row += [round(area.lut / count), area.ff, area.dsp, *[round(area.fmax_mhz or 0)] * place]
        print("".join(f"{cell:>10}" for cell in row), flush=True)


if __name__ == "__main__":
    typer.run(main)
