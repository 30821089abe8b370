"""Admitting model calls under rate limits and a budget. Like the scheduler, it has no clock and does no I/O."""
