"""How long a sweep would take, found by replaying recorded steps through the real scheduler."""
