"""Runs other programs so that none outlives its time limit, its licence or the worker that started it."""
