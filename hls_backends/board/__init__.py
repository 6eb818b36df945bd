"""What takes an AXI design to a board: its packaging and its drivers."""
