"""Decides whether the final answer in a reply is the same formula as a reference. See docs/reference/checker.md."""

from actors.symbolic.checker import Checker, check
from actors.symbolic.equivalence.reference import reference_problem
from actors.symbolic.verdict import Method, Verdict

__all__ = ["Checker", "Method", "Verdict", "check", "reference_problem"]
