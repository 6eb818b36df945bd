"""The HTML report of a Verilog design."""
