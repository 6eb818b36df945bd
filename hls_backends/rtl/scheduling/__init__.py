"""One iteration as a graph of operators and accesses, and the cycle in which each of them runs."""
