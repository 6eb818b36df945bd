import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, int16, int32, uint8

# It takes an item, thinks for some cycles, and gives the running sum.
SLOW_SUM = """
module slow_sum(input clk, input rst, input [7:0] step,
                input [15:0] x_data, input x_valid, output x_ready,
                output reg [31:0] y_data, output y_valid, input y_ready);
  reg busy;
  reg [5:0] left;
  assign x_ready = !busy;
  assign y_valid = busy && left == 0;
  always @(posedge clk)
    if (rst) begin busy <= 0; y_data <= 0; left <= 0; end
    else if (x_valid && x_ready) begin
      busy <= 1; left <= x_data[5:0]; y_data <= y_data + {{16{x_data[15]}}, x_data} + {24'd0, step};
    end else if (left != 0) left <= left - 1;
    else if (y_ready) busy <= 0;
endmodule
"""


def slow_sum(x: Stream[int16], y: Stream[int32], step: uint8):
    total: int32 = 0
    while True:
        total += x.get() + step
        y.put(total)


def design(path, text=SLOW_SUM):
    path.write_text(text)
    summing = allo.Process(slow_sum, verilog=path)

    @df.region()
    def top(a: Stream[int16], b: Stream[int32], step: uint8):
        halves: Stream[int16, 2][2]
        sums: Stream[int32, 2][2]

        @df.kernel(mapping=[1])
        def deal():
            while True:
                item = a.get()
                halves[0].put(item)
                halves[1].put(item >> 1)

        @df.kernel(mapping=[2])
        def own():
            i = df.get_pid()
            summing(halves[i], sums[i], step)

        @df.kernel(mapping=[1])
        def join():
            while True:
                b.put(sums[0].get() - 3 * sums[1].get())

    return allo.customize(top)


def test_two_instances_keep_their_state_on_every_target(tmp_path):
    s, a = design(tmp_path / "sum.v"), np.arange(-70, 70, 3)
    expected = (np.cumsum(a + 2) - 3 * np.cumsum((a >> 1) + 2)).tolist()
    assert allo.cosim(s, a, [], 2).streams == {"b": expected}
    hw, b = s.build("verilog", configs={"stream_stalls": 0.3}), []
    hw(a[:9], b, 2)
    hw(a[9:], b, 2)
    assert b == expected and "module slow_sum" in hw.verilog


def test_cosim_finds_a_module_that_differs_from_its_model(tmp_path):
    s = design(tmp_path / "sum.v", SLOW_SUM.replace("y_data <= 0", "y_data <= 1"))
    with pytest.raises(allo.SimulationError, match="verilog differs"):
        allo.cosim(s, [1, 2], [], 0, targets=["verilog"])


def test_wrong_pins_are_refused_with_the_right_header(tmp_path):
    with pytest.raises(allo.ToolError, match="output x_ready"):
        design(tmp_path / "sum.v", SLOW_SUM.replace("x_ready", "x_rdy")).build("verilog")


def test_a_model_must_not_end(tmp_path):
    def slow_sum(x: Stream[int16]):
        x.get()

    (tmp_path / "sum.v").write_text(SLOW_SUM)
    with pytest.raises(allo.KernelError, match="it ends, and a module does not"):
        allo.Process(slow_sum, verilog=tmp_path / "sum.v")
