"""Which loops of a process become pipelines, the control around them, and the cycles that they take."""
