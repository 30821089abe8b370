"""Statistics worked out from trial tables: scores and their intervals, paired tests, rankings and changes."""
