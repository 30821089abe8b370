"""The order in which waiting steps get licence seats: verifiers first, then first come first served, all or nothing."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Generic, NamedTuple, TypeVar

Waiter = TypeVar("Waiter")


class SeatRequest(NamedTuple):
    """The seats that a step needs, by feature."""

    features: Mapping[str, int]
    verifying: bool
    """Whether a verifier asks, and not an agent."""


class Unserved(NamedTuple):
    """The features that steps still wait for after a pass over the queue."""

    blocked: set[str]
    """Features of which too few seats are free."""
    held_back: set[str]
    """Features that agents want, and that are being kept for a verifier."""


class _Kind(NamedTuple):
    """What the waiters that queue together have in common."""

    is_agent: bool
    features: frozenset[str]


class SeatOrder(Generic[Waiter]):
    """The queue of the steps that wait for licence seats: verifiers first, and then in order of arrival.

    Waiters that want the same features queue together, so that a pass looks only at the first of each such group.
    """

    def __init__(self) -> None:
        self._groups: dict[_Kind, dict[Waiter, int]] = {}
        """For each kind of request, its waiters with the numbers of their arrivals."""
        self._arrivals = itertools.count()

    def __bool__(self) -> bool:
        return any(self._groups.values())

    def __iter__(self) -> Iterator[Waiter]:
        return iter([waiter for group in self._groups.values() for waiter in group])

    def add(self, waiter: Waiter, request: SeatRequest) -> None:
        kind = _Kind(not request.verifying, frozenset(request.features))
        self._groups.setdefault(kind, {})[waiter] = next(self._arrivals)

    def discard(self, waiter: Waiter) -> None:
        for group in self._groups.values():
            group.pop(waiter, None)

    def serve(self, take_seats: Callable[[Waiter], bool], promised: Set[str] = frozenset()) -> Unserved:
        """Offers seats to the waiters in turn, and removes each for which `take_seats` succeeds.

        Gives the features that are still waited for. Verifiers go before agents; otherwise, no waiter passes an earlier
        one that is short of seats and wants one of the same features. No agent gets a `promised` feature, which a
        verifier is about to ask for.
        """
        unserved = Unserved(set(), set())
        groups = {kind: group for kind, group in self._groups.items() if group}
        while groups:
            kind = min(groups, key=lambda kind: (kind.is_agent, next(iter(groups[kind].values()))))
            first = next(iter(groups[kind]))
            if kind.is_agent and not promised.isdisjoint(kind.features):
                unserved.held_back.update(kind.features)
            elif unserved.blocked.isdisjoint(kind.features) and take_seats(first):
                del groups[kind][first]
                if groups[kind]:
                    continue
            else:
                unserved.blocked.update(kind.features)
            del groups[kind]
        return unserved
