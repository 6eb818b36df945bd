"""Latency, area and clock of each arithmetic unit: `python benchmarks/units.py --help`.

Each row is a pipelined loop that applies one expression to arrays. Its area includes the loop's control,
which the row `copy` shows alone. Its latency is the simulated cycles beyond those of `copy`.
"""

from typing import Annotated, Any

import numpy as np
import typer

import allo_like as allo
from allo_like.ir import types

LENGTH = 64
#: `a`, `b` and `c` are floats; `m` and `n` are int32.
FLOAT_RESULTS = {
    "copy": "a",
    "add": "a + b",
    "multiply": "a * b",
    "multiply_add": "a * b + c",
    "divide": "a / b",
    "max": "max(a, b)",
    "from_int32": "m",
    **{name: f"allo.{name}(a)" for name in ("sqrt", "exp", "log", "log10", "sin", "tan", "tanh")},
    "power": "a**b",
    "modulo": "a % b",
    "floor_divide": "a // b",
}
INTEGER_RESULTS = {"to_int32": "a", "int32_divide": "m / n", "int32_modulo": "m % n"}
EXPRESSIONS = FLOAT_RESULTS | INTEGER_RESULTS

KERNEL = """
def top(A: T[N], B: T[N], C: T[N], M: int32[N], D: int32[N], out: R[N]):
    for i in range(N):
        a, b, c, m, n = A[i], B[i], C[i], M[i], D[i]
        out[i] = {}
"""


def simulated(unit: str, dtype: str, device: str, frequency: int) -> Any:
    """The unit's loop in Verilog, after one call."""
    float_type = getattr(types, dtype)
    result = types.int32 if unit in INTEGER_RESULTS else float_type
    names = {"allo": allo, "int32": types.int32, "T": float_type, "R": result, "N": LENGTH}
    schedule = allo.customize(KERNEL.format(EXPRESSIONS[unit]), global_vars=names)
    hw: Any = schedule.build(target="verilog", configs={"device": device, "frequency": frequency})
    hw(*(np.ones(LENGTH, str(param.dtype)) for param in schedule.design.top.params))
    return hw


def main(
    units: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(EXPRESSIONS)}")] = None,
    dtype: str = "float32",
    device: str = "u280",
    frequency: int = 100,
    place: Annotated[bool, typer.Option(help="Also place and route; needs --device ecp5-85f")] = False,
) -> None:
    if unknown := [unit for unit in units or () if unit not in EXPRESSIONS]:
        raise typer.BadParameter(f"there is no unit {unknown[0]!r}")
    overhead = simulated("copy", dtype, device, frequency).cycles
    print(f"{dtype} on {device} at {frequency} MHz")
    print(f"{'unit':<14}{'latency':>8}{'LUT':>7}{'FF':>7}{'DSP':>5}{'BRAM':>5}" + f"{'MHz':>7}" * place)
    for unit in units or EXPRESSIONS:
        hw = simulated(unit, dtype, device, frequency)
        area = hw.synthesize(place=place)
        row = f"{unit:<14}{hw.cycles - overhead:>8}{area.lut:>7}{area.ff:>7}{area.dsp:>5}{area.bram:>5}"
        print(row + (f"{area.fmax_mhz:>7.1f}" if place else ""), flush=True)


if __name__ == "__main__":
    typer.run(main)
