"""What a worker and the driver say to each other about one model call."""

from typing import NamedTuple


class Route(NamedTuple):
    """One model at one server."""

    provider: str
    model: str
    base_url: str | None

    @property
    def names(self) -> tuple[str, ...]:
        """The names by which `limits.endpoints` can set a limit for this route."""
        return self.provider, f"{self.provider}/{self.model}", *filter(None, [self.base_url])


class CallRequest(NamedTuple):
    """A worker asks whether a call may go. The driver answers None, or the reason why it never will in this run."""

    route: Route
    tokens: int
    """An estimate, which counts against a limit on tokens until the true count is known."""
    most_usd: float
    """What the budget is charged if its cost never becomes known."""
    reserve_usd: float
    """The most that its step may yet spend, this call included."""
    number: int = 0
    """Tells this call from the other calls of its step."""


class CallEnded(NamedTuple):
    """A worker says that a call is over, or no longer wanted."""

    number: int
    tokens: int | None = 0
    usd: float | None = 0.0
    """None, like `tokens`, when the provider may have counted a call that gave no usage."""
    answered: bool = False
    slow_down: bool = False
    """Whether the server said that it is overloaded."""
    retry_after: float = 0
