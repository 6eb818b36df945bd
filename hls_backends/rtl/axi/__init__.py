"""Everything between a design's core and AXI pins.

`arguments` turns the uses of each array outside the chip into traffic on FIFOs, and `shell` wraps the core
in the hardware that serves those FIFOs.
"""
