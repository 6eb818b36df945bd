"""Questions about iterations, subscripts and effects."""
