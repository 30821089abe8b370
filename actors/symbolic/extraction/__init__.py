"""Finds the final answer in a model's reply, and tells it from working, remarks and hedges."""
