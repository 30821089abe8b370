"""Serves results to a browser, on loopback."""
