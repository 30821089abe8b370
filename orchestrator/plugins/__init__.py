"""Loads users' agents and environments, and finds the source code that their keys have to hash."""
