"""Latency, area and clock of the arithmetic units, each in a loop at II=1 whose control counts too."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32, int32
from benchmarks.bench import Bench, Row, print_table

#: `a`, `b` and `c` are float32; `m` and `n` are int32.
_FLOAT_RESULTS = {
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
_INTEGER_RESULTS = {"to_int32": "a", "int32_divide": "m / n", "int32_modulo": "m % n"}
_EXPRESSIONS = _FLOAT_RESULTS | _INTEGER_RESULTS
_PLACED = ("add", "multiply", "multiply_add", "divide", "sqrt", "exp", "log", "sin", "int32_divide")
_LENGTH = 64
_ELEMENTWISE = """
def top(A: float32[N], B: float32[N], C: float32[N], M: int32[N], D: int32[N], out: R[N]):
    for i in range(N):
        a, b, c, m, n = A[i], B[i], C[i], M[i], D[i]
        out[i] = {}
"""
#: Enough independent sums to fill a chain of 32 adders, were they to wait for it.
_ROWS, _STEPS = 256, 2
_PRODUCT = """
def top(A: float32[M, N], x: float32[N], y: float32[M]):
    for i in range(M):
        for j in allo.reduction(N):
            y[i] += A[i, j] * x[j]
"""
_U280 = {"device": "u280", "frequency": 300}
_ECP5 = {"device": "ecp5-85f", "frequency": 100}


def _elementwise(unit: str, device: str) -> Any:
    """The unit's loop in Verilog, after one call."""
    result = int32 if unit in _INTEGER_RESULTS else float32
    s = allo.customize(_ELEMENTWISE.format(_EXPRESSIONS[unit]), global_vars={"R": result, "N": _LENGTH})
    hw: Any = s.build(target="verilog", configs={"device": device})
    hw(*(np.ones(_LENGTH, str(param.dtype)) for param in s.design.top.params))
    return hw


def _units(units: Iterable[str], device: str, place: bool) -> Iterator[Row]:
    overhead = _elementwise("copy", device).cycles
    for unit in units:
        hw = _elementwise(unit, device)
        area = hw.synthesize(place=place)
        clock = [round(area.fmax_mhz)] if place else []
        yield f"`{unit}`", hw.cycles - overhead, area.lut, area.ff, area.dsp, area.bram, *clock


def on_u280(bench: Bench) -> None:
    print_table(["Unit", "Latency", "LUT", "FF", "DSP", "BRAM"], _units(_EXPRESSIONS, "u280", place=False))


def on_ecp5(bench: Bench) -> None:
    print_table(
        ["Unit", "Latency", "LUT", "FF", "DSP", "BRAM", "MHz"], _units(_PLACED, "ecp5-85f", place=True)
    )


def _product(lanes: int, is_fused: bool, configs: Mapping[str, Any]) -> Any:
    """A matrix-vector product in Verilog, after one call on whole numbers, whose sums are exact."""
    s = allo.customize(_PRODUCT, global_vars={"M": _ROWS, "N": _STEPS * lanes})
    outer, inner = s.split("j", lanes)
    s.reorder(outer, "i")
    if is_fused:
        s.fuse_sum(inner)
    s.pipeline("i")
    s.partition("A", allo.Partition.Cyclic, dim=2, factor=lanes)
    s.partition("x", allo.Partition.Cyclic, factor=lanes)
    hw: Any = s.build(target="verilog", configs=configs)
    rng = np.random.default_rng(0)
    A, x = (rng.integers(-1, 2, shape) for shape in ((_ROWS, _STEPS * lanes), _STEPS * lanes))
    hw(A, x, y := np.zeros(_ROWS, np.float32))
    np.testing.assert_array_equal(y, A @ x)
    return hw


def fused_sums(bench: Bench) -> None:
    def row(lanes: int, is_fused: bool, configs: Mapping[str, Any]) -> Row:
        hw = _product(lanes, is_fused, configs)
        area = hw.synthesize(place=configs is _ECP5)
        name = f"{'Fused' if is_fused else 'Separate operators'}, `{area.device}`, {configs['frequency']} MHz"
        clock = round(area.fmax_mhz) if area.fmax_mhz else ""
        return name, lanes, hw.cycles - _ROWS * _STEPS, area.lut, area.lut // lanes, area.ff, area.dsp, clock

    sums = [(8, False, _U280), (8, True, _U280), (32, True, _U280), (8, True, _ECP5)]
    header = ["Sum", "Lanes", "Latency", "LUT", "LUT a lane", "FF", "DSP", "MHz"]
    print_table(header, (row(*each) for each in sums))
