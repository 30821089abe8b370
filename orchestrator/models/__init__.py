"""Calling models: where they are, what they cost, and how a call can fail."""
