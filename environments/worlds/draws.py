"""The random numbers that a test of a random mechanic feeds to the game."""

_MARGIN = 1e-9


def draws_for(test: str, trials: int, threshold: float | None) -> list[float | None] | None:
    """What the game's generator is to return in each trial, where None leaves it to chance.

    The result is None for a test that measures once, with no trials.
    """
    if threshold is not None:
        return [threshold * (1 - _MARGIN), threshold * (1 + _MARGIN)]
    if test == "enumeration":
        return [(step + 0.5) / trials for step in range(trials)]
    return [None] * trials if test == "sample" else None
