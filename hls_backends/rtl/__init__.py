"""The Verilog target."""
