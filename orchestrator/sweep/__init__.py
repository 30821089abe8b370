"""One run of an experiment from start to end: the checks before work, the engine, and the saved results."""
