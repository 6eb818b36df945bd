"""Finds a schedule for a plain kernel, under a budget of DSPs, LUTs and block RAMs."""

from allo_like.autoscheduler.budgets import BudgetError, balance
from allo_like.autoscheduler.search import Candidate, autoschedule, candidates
from allo_like.hardware.estimates import Estimate, Share

__all__ = ["BudgetError", "Candidate", "Estimate", "Share", "autoschedule", "balance", "candidates"]
