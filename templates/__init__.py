"""Jinja templates of everything that the back ends write."""
