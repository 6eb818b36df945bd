// The least that a simulator can be asked for a 16 x 16 int8 array: 256 multiply-adds a cycle on made-up
// operands, with no memories and no control but a count of the cycles.
module plain_grid (
    input wire ap_clk,
    input wire ap_rst,
    input wire ap_start,
    output wire ap_done,
    output wire ap_ready,
    output reg [31:0] chosen
);
  localparam SIDE = 16;
  reg [31:0] cycle, noise;
  wire [31:0] totals[0:SIDE*SIDE-1];

  genvar n;
  generate
    for (n = 0; n < SIDE * SIDE; n = n + 1) begin : at
      wire signed [7:0] x, y;
      reg signed [7:0] eastward, southward;
      reg signed [31:0] total;
      if (n % SIDE == 0) assign x = noise[n/SIDE+:8];
      else assign x = at[n-1].eastward;
      if (n < SIDE) assign y = noise[n+8+:8];
      else assign y = at[n-SIDE].southward;
      always @(posedge ap_clk) begin
        eastward <= x;
        southward <= y;
        total <= ap_rst ? 0 : total + x * y;
      end
      assign totals[n] = total;
    end
  endgenerate

  always @(posedge ap_clk) begin
    cycle <= ap_rst ? 0 : cycle + 1;
    noise <= noise * 69069 + 1;
    chosen <= totals[cycle[7:0]];
  end
  assign ap_done = cycle == 500000;
  assign ap_ready = ap_done;
endmodule
