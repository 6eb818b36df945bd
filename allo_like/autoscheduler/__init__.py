"""Finds a schedule for a plain kernel, under a budget of DSPs, LUTs and block RAMs."""
