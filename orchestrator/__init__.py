"""Benchgrid's public API."""
