"""The loop IR: immutable, typed and structured, with a source span on every node."""
