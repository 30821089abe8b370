"""Decides whether two parsed formulas are equal: exactly, by sampling with error bounds, or with SymPy."""
