"""Running Verilog under Verilator."""
