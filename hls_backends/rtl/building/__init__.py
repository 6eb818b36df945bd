"""The netlist of one process, from its plan."""
