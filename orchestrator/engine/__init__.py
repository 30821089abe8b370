"""Carries out a run. It does the I/O that the scheduler leaves to it: workers, licences, the store and the clock."""
