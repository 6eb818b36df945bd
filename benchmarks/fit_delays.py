"""Fits the ECP5 delay table of `allo_like.hardware.devices` to nextpnr. Takes a few minutes.

    python benchmarks/fit_delays.py

Each circuit sits between registers on a clock of its own, so one run of nextpnr times them all. The script
prints the fitted table, then holds the table in use against chains of operators that were not fitted.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from allo_like.hardware.devices import ECP5, Fabric
from hls_backends import cores
from hls_backends.synthesis.flow import time_clocks

SEEDS = (1, 2, 3)
WIDTHS = (8, 16, 32, 64)
#: In a real design an operator's neighbours are further away than in these small circuits.
MARGIN = 1.15
#: And each path has room for one wire across the design, in nanoseconds.
LONG_WIRE = 0.6


@dataclass(frozen=True)
class Circuit:
    """Verilog that drives the wire `y` from the registers `a`, `b`, `c`, `d` and the one-bit `s`, `t`."""

    name: str
    width: int
    body: str

    @property
    def clock(self) -> str:
        return f"{self.name}_{self.width}"

    def module(self) -> str:
        word = f"[{self.width - 1}:0]"
        return f"""
            module {self.clock}_circuit (input clock, input {word} in, output reg {word} out);
                reg {word} a, b, c, d;
                reg s, t;
                wire {word} y;
                always @(posedge clock) {{a, b, c, d, s, t, out}} <= {{in, a, b, c, d[0], s, y}};
                {self.body}
            endmodule
        """


def expression(name: str, width: int, value: str) -> Circuit:
    return Circuit(name, width, f"assign y = {value};")


def shift_levels(width: int) -> int:
    return (width - 1).bit_length()


def ram(name: str, before: str, after: str) -> Circuit:
    body = f"wire [31:0] q; block_ram ram (clock, {before}, s, t, b, q); assign y = {after};"
    return Circuit(name, 32, body)


def fifo(name: str, depth: int, before: str, after: str) -> Circuit:
    body = f"wire [31:0] q; fifo{depth} fifo (clock, a[0], {before}, s, , q, t, ); assign y = {after};"
    return Circuit(name, 32, body)


OPERATORS = {"add": "a + b", "compare": "a < b", "equal": "a == b", "logic": "a ^ b", "mux": "s ? a : b"}
MULTIPLY = "$signed(a[{0}:0]) * $signed(b[{0}:0])"
FIFO_DEPTHS = (2, 16)
FITTED = [
    *(expression("register", width, "a") for width in WIDTHS),
    *(expression(name, width, value) for name, value in OPERATORS.items() for width in WIDTHS),
    *(expression("shift", width, f"a >> b[{shift_levels(width) - 1}:0]") for width in WIDTHS),
    *(expression("multiply", 2 * width, MULTIPLY.format(width - 1)) for width in (8, 18)),
    ram("ram_answer", "a[9:0]", "q"),
    # Long enough to outlast the RAM's own answer.
    expression("slow", 32, "(a[9:0] * b[9:0]) ^ (c[9:0] + d[9:0])"),
    ram("ram_setup", "(a[9:0] * b[9:0]) ^ (c[9:0] + d[9:0])", "q"),
    *(fifo(f"fifo_answer{depth}", depth, "b", "q + c") for depth in FIFO_DEPTHS),
    *(fifo(f"fifo_setup{depth}", depth, "b + c", "q") for depth in FIFO_DEPTHS),
]

CHAINS: list[tuple[Circuit, Callable[[Fabric], float]]] = [
    (
        expression("mux_add_mux", 32, "t ? (s ? a : b) + c : d"),
        lambda f: f.register + 2 * f.mux(32) + f.add(32),
    ),
    (expression("add_add", 32, "((a + b) ^ d) + c"), lambda f: f.register + 2 * f.add(32) + f.logic(32)),
    (
        expression("add_max", 32, "a + b < c ? c : a + b"),
        lambda f: f.register + f.add(32) + f.compare(32) + f.mux(32),
    ),
    (
        expression("equal_mux_add", 16, "(a == b ? c : d) + a"),
        lambda f: f.register + f.equal(16) + f.mux(16) + f.add(16),
    ),
    (
        expression("shift_add", 32, "(a >> b[4:0]) + c"),
        lambda f: f.register + 5 * f.shift_level(32) + f.add(32),
    ),
    (
        expression("multiply_add", 32, f"$signed(c) + {MULTIPLY.format(7)}"),
        lambda f: f.register + f.multiply(8) + f.add(32),
    ),
    (ram("ram_mux", "a[9:0]", "s ? q : c"), lambda f: f.register + f.ram_answer + f.mux(32)),
    (ram("ram_add", "a[9:0]", "q + c"), lambda f: f.register + f.ram_answer + f.add(32)),
    (
        fifo("fifo_add_mux", 16, "b", "t ? q + c : d"),
        lambda f: f.register + f.fifo_answer + f.add(32) + f.mux(32),
    ),
    (fifo("deep_fifo", 512, "b", "q"), lambda f: f.register + f.ram_answer + f.mux(32)),
]


def measure(circuits: list[Circuit]) -> dict[str, float]:
    """The period of each circuit in nanoseconds, as the mean over the seeds."""
    pins = [
        f"input {x.clock}, input [{x.width - 1}:0] {x.clock}_in, output [{x.width - 1}:0] {x.clock}_out"
        for x in circuits
    ]
    instances = [f"{x.clock}_circuit {x.clock}_u ({x.clock}, {x.clock}_in, {x.clock}_out);" for x in circuits]
    modules = [
        cores.ram("block_ram", 32, 1024, ["rw"]),
        *(cores.fifo(f"fifo{depth}", 32, depth) for depth in (*FIFO_DEPTHS, 512)),
        *(circuit.module() for circuit in circuits),
        f"module top ({', '.join(pins)});",
        *instances,
        "endmodule",
    ]
    runs = [time_clocks({"top.v": "\n".join(modules)}, "top", 300, seed) for seed in SEEDS]
    return {x.clock: statistics.mean(1000 / run[x.clock].fmax_mhz for run in runs) for x in circuits}


def line(delays: dict[int, float]) -> str:
    slope, fixed = statistics.linear_regression(list(delays), list(delays.values()))
    return f"Delay({MARGIN * fixed:.2f}, {MARGIN * slope:.3f})"


def fit(period: dict[str, float]) -> dict[str, str]:
    register, adder = min(period[f"register_{width}"] for width in WIDTHS), period["add_32"]
    times = {
        "ram_setup": period["ram_setup_32"] - period["slow_32"],
        "ram_answer": period["ram_answer_32"] - register,
        "fifo_answer": max(period[f"fifo_answer{depth}_32"] for depth in FIFO_DEPTHS) - adder,
        "fifo_setup": max(period[f"fifo_setup{depth}_32"] for depth in FIFO_DEPTHS) - adder,
    }
    return {
        "register": f"{MARGIN * register + LONG_WIRE:.2f}",
        **{name: line({w: period[f"{name}_{w}"] - register for w in WIDTHS}) for name in OPERATORS},
        "shift_level": line({w: (period[f"shift_{w}"] - register) / shift_levels(w) for w in WIDTHS}),
        "multiply": f"Delay({MARGIN * (max(period['multiply_16'], period['multiply_36']) - register):.2f})",
        **{name: f"{MARGIN * time:.2f}" for name, time in times.items()},
    }


def main() -> None:
    period = measure([*FITTED, *(circuit for circuit, _ in CHAINS)])
    for circuit in FITTED:
        print(f"{circuit.clock:<20} {period[circuit.clock]:5.2f} ns")
    print("\nFitted, with the margin:")
    for name, value in fit(period).items():
        print(f"    {name}={value},")
    print(f"\n{'chain':<20} measured  by the table in use")
    for circuit, predict in CHAINS:
        print(f"{circuit.clock:<20} {period[circuit.clock]:5.2f} ns  {predict(ECP5):5.2f} ns")


if __name__ == "__main__":
    main()
