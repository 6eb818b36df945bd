// The least that an 8 x 8 output-stationary int8 array can be: multipliers, sums and operand registers,
// with no feeders, tiles or control. One sum at a time can be read out.
module plain_array (
    input wire clk,
    input wire restart,
    input wire step,
    input wire [63:0] from_west,
    input wire [63:0] from_north,
    input wire [5:0] which,
    output reg [31:0] chosen
);
  reg [511:0] eastward, southward;
  reg [2047:0] totals;

  genvar n;
  generate
    for (n = 0; n < 64; n = n + 1) begin : cell_at
      wire signed [7:0] x = n % 8 == 0 ? from_west[n/8*8+:8] : eastward[(n+63)%64*8+:8];
      wire signed [7:0] y = n < 8 ? from_north[n%8*8+:8] : southward[(n+56)%64*8+:8];
      always @(posedge clk) begin
        if (step) {eastward[n*8+:8], southward[n*8+:8]} <= {x, y};
        if (restart) totals[n*32+:32] <= 0;
        else if (step) totals[n*32+:32] <= $signed(totals[n*32+:32]) + x * y;
      end
    end
  endgenerate

  always @(posedge clk) chosen <= totals[{which, 5'd0}+:32];
endmodule
