// A top as a user writes it, from the pin names in the manual. It holds two builds of one kernel:
// `left_` writes to memory and has a low reset, and `right_` writes to a stream and has a high one.

`define CONTROL_PINS(p, BITS) \
    input wire [BITS - 1:0] p``_AWADDR, p``_ARADDR, \
    input wire p``_AWVALID, p``_WVALID, p``_BREADY, p``_ARVALID, p``_RREADY, \
    output wire p``_AWREADY, p``_WREADY, p``_BVALID, p``_ARREADY, p``_RVALID, \
    input wire [31:0] p``_WDATA, input wire [3:0] p``_WSTRB, \
    output wire [31:0] p``_RDATA, output wire [1:0] p``_BRESP, p``_RRESP

`define CONTROL(p) \
    .s_axi_control_AWVALID(p``_AWVALID), .s_axi_control_AWREADY(p``_AWREADY), .s_axi_control_AWADDR(p``_AWADDR), \
    .s_axi_control_WVALID(p``_WVALID), .s_axi_control_WREADY(p``_WREADY), \
    .s_axi_control_WDATA(p``_WDATA), .s_axi_control_WSTRB(p``_WSTRB), \
    .s_axi_control_BVALID(p``_BVALID), .s_axi_control_BREADY(p``_BREADY), .s_axi_control_BRESP(p``_BRESP), \
    .s_axi_control_ARVALID(p``_ARVALID), .s_axi_control_ARREADY(p``_ARREADY), .s_axi_control_ARADDR(p``_ARADDR), \
    .s_axi_control_RVALID(p``_RVALID), .s_axi_control_RREADY(p``_RREADY), \
    .s_axi_control_RDATA(p``_RDATA), .s_axi_control_RRESP(p``_RRESP)

`define ADDRESS_PINS(p) \
    output wire p``VALID, p``ID, p``LOCK, input wire p``READY, output wire [63:0] p``ADDR, output wire [7:0] p``LEN, \
    output wire [2:0] p``SIZE, p``PROT, output wire [1:0] p``BURST, output wire [3:0] p``CACHE, p``QOS

`define ADDRESS(pin, p) \
    .pin``VALID(p``VALID), .pin``READY(p``READY), .pin``ADDR(p``ADDR), .pin``ID(p``ID), .pin``LEN(p``LEN), \
    .pin``SIZE(p``SIZE), .pin``BURST(p``BURST), .pin``LOCK(p``LOCK), .pin``CACHE(p``CACHE), .pin``PROT(p``PROT), \
    .pin``QOS(p``QOS)

module soc (
    input wire ap_clk, a_ap_rst_n, b_ap_rst,
    output wire a_interrupt, b_interrupt,
    `CONTROL_PINS(a_s_axi_control, 6),
    `CONTROL_PINS(b_s_axi_control, 5),

    input wire a_A_TVALID, b_A_TVALID,
    output wire a_A_TREADY, b_A_TREADY,
    input wire [31:0] a_A_TDATA, b_A_TDATA,

    `ADDRESS_PINS(a_m_axi_gmem0_AW),
    `ADDRESS_PINS(a_m_axi_gmem0_AR),
    output wire a_m_axi_gmem0_WVALID, a_m_axi_gmem0_WLAST, a_m_axi_gmem0_BREADY, a_m_axi_gmem0_RREADY,
    input wire a_m_axi_gmem0_WREADY, a_m_axi_gmem0_BVALID, a_m_axi_gmem0_RVALID, a_m_axi_gmem0_RLAST,
    input wire a_m_axi_gmem0_BID, a_m_axi_gmem0_RID,
    input wire [1:0] a_m_axi_gmem0_BRESP, a_m_axi_gmem0_RRESP,
    output wire [31:0] a_m_axi_gmem0_WDATA,
    output wire [3:0] a_m_axi_gmem0_WSTRB,
    input wire [31:0] a_m_axi_gmem0_RDATA,

    output wire b_B_TVALID, b_B_TLAST,
    input wire b_B_TREADY,
    output wire [31:0] b_B_TDATA,
    output wire [3:0] b_B_TKEEP
);
    left_kernel to_memory (
        .ap_clk(ap_clk), .ap_rst_n(a_ap_rst_n), .interrupt(a_interrupt),
        `CONTROL(a_s_axi_control),
        .A_TVALID(a_A_TVALID), .A_TREADY(a_A_TREADY), .A_TDATA(a_A_TDATA),
        `ADDRESS(m_axi_gmem0_AW, a_m_axi_gmem0_AW),
        `ADDRESS(m_axi_gmem0_AR, a_m_axi_gmem0_AR),
        .m_axi_gmem0_WVALID(a_m_axi_gmem0_WVALID), .m_axi_gmem0_WREADY(a_m_axi_gmem0_WREADY),
        .m_axi_gmem0_WDATA(a_m_axi_gmem0_WDATA), .m_axi_gmem0_WSTRB(a_m_axi_gmem0_WSTRB),
        .m_axi_gmem0_WLAST(a_m_axi_gmem0_WLAST),
        .m_axi_gmem0_BVALID(a_m_axi_gmem0_BVALID), .m_axi_gmem0_BREADY(a_m_axi_gmem0_BREADY),
        .m_axi_gmem0_BID(a_m_axi_gmem0_BID), .m_axi_gmem0_BRESP(a_m_axi_gmem0_BRESP),
        .m_axi_gmem0_RVALID(a_m_axi_gmem0_RVALID), .m_axi_gmem0_RREADY(a_m_axi_gmem0_RREADY),
        .m_axi_gmem0_RID(a_m_axi_gmem0_RID), .m_axi_gmem0_RDATA(a_m_axi_gmem0_RDATA),
        .m_axi_gmem0_RRESP(a_m_axi_gmem0_RRESP), .m_axi_gmem0_RLAST(a_m_axi_gmem0_RLAST)
    );

    right_kernel to_stream (
        .ap_clk(ap_clk), .ap_rst(b_ap_rst), .interrupt(b_interrupt),
        `CONTROL(b_s_axi_control),
        .A_TVALID(b_A_TVALID), .A_TREADY(b_A_TREADY), .A_TDATA(b_A_TDATA),
        .B_TVALID(b_B_TVALID), .B_TREADY(b_B_TREADY), .B_TDATA(b_B_TDATA), .B_TKEEP(b_B_TKEEP), .B_TLAST(b_B_TLAST)
    );
endmodule
