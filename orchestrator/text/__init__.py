"""Reads users' files and prints to their terminal: tables, settings, suggestions and secrets."""
