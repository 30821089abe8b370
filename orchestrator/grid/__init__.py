"""Expands an experiment into trials, gives each step its content key, and reads from the store how far each is."""
