"""Turns a formula in plain text or LaTeX into a tree, without ever evaluating the text."""
