"""A hand-written design with every kind of pin, which misbehaves on request as no compiled one should."""

from enum import IntEnum

from allo_like.errors import Span
from allo_like.ir.expr import Const, Operation
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, INDEX, UInt
from allo_like.ir.stmt import Assert, Function, Print
from allo_like.ir.symbols import Buffer, Symbol
from hls_backends import cores
from hls_backends.manifest import Argument, Bank, Fifo, Manifest, Pin, Process, RamPort, Rtl
from hls_backends.simulation import VerilogModule

SPAN = Span("tiny.py", 3, 0, 8, "def tiny(mode, A, total):")


class Mode(IntEnum):
    NORMAL = 0
    STARVE = 1
    ENDLESS = 2
    BAD_ADDRESS = 3
    ASSERT = 4
    PRINT = 5
    SKIP_WRITE = 6
    OUT_OF_BOUNDS = 7
    DIVIDE = 8


# B = -A and total[0] += A.sum(), for a 3x2 A with a bank for each column. The writer is the slower.
BODY = """
    reg busy, answered, odd, turn;
    reg [2:0] asked, written;
    wire full_n, empty_n;
    wire [TOP:0] item;
    wire ask = busy && !answered && asked != (mode == 8'd1 ? 3'd4 : 3'd6);
    wire put = answered && full_n;
    wire get = empty_n && turn;
    wire put_waits = answered && !full_n;
    wire get_waits = busy && !empty_n;
    wire moves = ask || put || get || mode == 8'd2;
    wire unused = &{1'b0, put_waits, get_waits, moves};
    tiny_fifo link (.ap_clk(ap_clk), .ap_rst(ap_rst), .din(odd ? A__1_q0 : A_0_q0), .write(put),
                    .full_n(full_n), .dout(item), .read(get), .empty_n(empty_n));
    assign {A_0_address0, A__1_address0} = {2{asked[2:1]}};
    assign {A_0_ce0, A__1_ce0} = {ask && !asked[0], ask && asked[0]};
    assign B_address0 = mode == 8'd3 ? written + 3'd1 : written;
    assign {B_ce0, B_we0, B_d0} = {get, mode != 8'd6 || written != 3'd4, -item};
    assign {total_o, total_o_ap_vld} = {total_i + item, get};
    assign ap_done = get && written == 3'd5 && mode != 8'd2;
    assign {ap_ready, ap_idle} = {ap_done, !busy && !ap_start};
    reg [7:0] calls;
    reg [1:0] phase;
    assign ap_return = calls;
    always @(posedge ap_clk) begin
        busy <= (busy || ap_start) && !ap_done;
        answered <= ask || put_waits;
        phase <= phase + 2'd1;
        turn <= &phase;
        if (ask) {odd, asked} <= {asked[0], asked + 3'd1};
        if (get) written <= written + 3'd1;
        if (ap_done) calls <= calls + 8'd1;
        if (ap_rst || ap_done) {busy, answered, turn, phase, asked, written} <= 0;
        if (ap_rst) calls <= 8'd1;
`ifndef SYNTHESIS
        if (get && mode == 8'd5) $display("[allo:0] %0d", $signed(item));
        if (get && mode == 8'd4) $display("[allo:1]");
        if (get && mode == 8'd7) $display("[allo:2] -1 6");
        if (get && mode == 8'd8) $display("[allo:3]");
`endif
    end
"""


def tiny_rtl(dtype, depth=2, stateful=False, body=BODY):
    width = dtype.bits
    inputs = {"ap_clk": 1, "ap_rst": 1, "ap_start": 1, "mode": 8}
    inputs |= dict.fromkeys(["A_0_q0", "A__1_q0", "total_i"], width)
    outputs = dict.fromkeys(["ap_done", "ap_ready", "ap_idle", "A_0_ce0", "A__1_ce0", "B_ce0", "B_we0"], 1)
    outputs |= {"A_0_address0": 2, "A__1_address0": 2, "B_address0": 3, "total_o_ap_vld": 1}
    outputs |= {"B_d0": width, "total_o": width, "ap_return": 8}
    pins = [Pin(name, "input", bits) for name, bits in inputs.items()]
    pins += [Pin(name, "output", bits) for name, bits in outputs.items()]
    header = ",\n".join(f"{pin.direction} wire [{pin.width - 1}:0] {pin.name}" for pin in pins)
    columns = tuple(
        Bank(((0, 3, 1), (n, 2, 2)), (RamPort(f"{bank}_address0", f"{bank}_ce0", None, None, f"{bank}_q0"),))
        for n, bank in enumerate(["A_0", "A__1"])
    )
    total = Bank(((0, 1, 1),), read="total_i", write="total_o", valid="total_o_ap_vld")
    whole = Bank(((0, 3, 1), (0, 2, 1)), (RamPort("B_address0", "B_ce0", "B_we0", "B_d0", None),))
    manifest = Manifest(
        "tiny",
        "ecp5-85f",
        100,
        tuple(pins),
        (
            Argument("mode", "parameter", "uint8", 8, (), pin="mode"),
            Argument("A", "parameter", dtype.name, width, (3, 2), banks=columns),
            Argument("total", "parameter", dtype.name, width, (1,), banks=(total,)),
            Argument("B", "result", dtype.name, width, (3, 2), banks=(whole,)),
            Argument("calls", "result", "uint8", 8, (), pin="ap_return"),
        ),
        (Fifo("link", "link", width, depth, "put_waits", "get_waits", "load", "store"),),
        (Process("load", "tiny.py:4", "moves"), Process("store", "tiny.py:6", "get")),
        stateful=stateful,
    )
    params = (
        Symbol("mode", UInt(8), SPAN),
        Buffer("A", dtype, (3, 2), SPAN),
        Buffer("total", dtype, (1,), SPAN),
    )
    results = (Buffer("B", dtype, (3, 2), SPAN), Buffer("calls", UInt(8), (), SPAN))
    operands = (Const(0, INDEX), Const(6, INDEX))
    events = (
        Print(("item ", Const(0, dtype), "\n"), span=SPAN),
        Assert(Const(0, BOOL), "no good", span=SPAN),
        Operation(Op.IN_BOUNDS, operands, INDEX, span=SPAN),
        Operation(Op.NONZERO, operands[1:], INDEX, span=SPAN),
    )
    files = {
        "tiny.v": f"module tiny (\n{header}\n);{body.replace('TOP', str(width - 1))}endmodule\n",
        "tiny_fifo.v": cores.fifo("tiny_fifo", width, depth),
    }
    function = Function("tiny", params, results, (), SPAN)
    return Rtl(function, files, manifest, events, (), (), ("a note",), 24, 0, 150.0)


def tiny(dtype, project=None, stateful=False, body=BODY, **configs):
    rtl = tiny_rtl(dtype, stateful=stateful, body=body)
    return VerilogModule(rtl, {rtl.function.params[2]}, project, configs)
