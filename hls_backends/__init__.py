"""The targets: CPU, Vitis HLS and Verilog."""
