"""Figures worked out from trial tables."""
