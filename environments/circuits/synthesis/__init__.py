"""Makes new questions, and verifies each truth before it is written."""


class Rejected(Exception):
    """A sample is of no use. The message is the cause under which it is counted."""
