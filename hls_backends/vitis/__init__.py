"""The Vitis HLS target."""
