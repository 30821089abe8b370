"""Command-line coding agents, each run in a sandbox whose only way out is the gateway."""
