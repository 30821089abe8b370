"""Runs what is costly, scarce or unsafe: workers, licensed tools, game servers and sandboxes.

Nothing here knows of experiments.
"""
