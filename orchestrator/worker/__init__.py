"""The code that runs inside a worker process: one attempt at one step, checked and packed for the store."""
