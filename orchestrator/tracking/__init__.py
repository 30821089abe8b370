"""Keeps MLflow in step with the store. A separate process writes to MLflow, so it can neither slow nor stop a sweep."""
