"""The store, which holds every attempt at a step and every experiment's revisions, on a disk or on S3.

`steps.Store` is the way in. docs/reference/store.md describes the format.
"""
