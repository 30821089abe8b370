"""Derives an item's answer from its netlist, in exact arithmetic. No text is ever evaluated as code."""
