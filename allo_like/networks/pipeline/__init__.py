"""A network as a dataflow pipeline: a process for each stage, and FIFOs between them."""
