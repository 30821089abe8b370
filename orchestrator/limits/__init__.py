"""Holds model calls to rate limits and a budget, and orders the steps that wait for licence seats.

Like the scheduler, this package has no clock and does no I/O.
"""
