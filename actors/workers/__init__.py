"""Starts Ray or joins a cluster, and runs jobs in long-lived worker processes there."""
