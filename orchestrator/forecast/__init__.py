"""Predicts how long a sweep will take, by replaying recorded steps through the real scheduler."""
