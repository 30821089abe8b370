"""Wraps a job so that it holds licence seats while it runs. The wait for seats does not count as the step's time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from actors import clock
from actors.licences import Licensed, Refused
from actors.licences.holding import held
from actors.resource import Resource
from actors.workers.messages import Job
from actors.workers.worker import driver
from orchestrator.api import Outcome
from orchestrator.limits.seat_order import SeatRequest
from orchestrator.store.records import Attempt, Result
from orchestrator.worker.packing import pack, voided

# A watchdog's kill would otherwise look like a crash that the agent caused.
_LEASE_LOST = "its licence lease was lost, which ended its programs"
_NOT_RUN = Attempt(Result("pending"))
_LONGEST_BACK_OFF = 60


class GiveWay:
    """The driver's answer to a `SeatRequest` when others wait: close the warm resource, and then ask again.

    The other answers are the path of a lease, and None if the step is not to run.
    """


class SeatsKept:
    """Tells the driver that the step has ended, and that the worker's resource still has the seats."""


class SeatRefused(NamedTuple):
    """Tells the driver that the licence server refused a step, which will try again after that many seconds."""

    reason: str
    seconds: float
    keeps_seat: bool = False


def back_offs() -> Iterator[float]:
    """The seconds to wait after each refusal: 1, 2, 4 and so on, up to a minute."""
    return (min(2.0 ** min(count, 7), _LONGEST_BACK_OFF) for count in itertools.count())


@dataclass(frozen=True, slots=True)
class WithSeats:
    """A job that asks the driver for seats, and runs another job while it holds them."""

    step: str
    job: Job
    request: SeatRequest
    worker_takes_seat: bool
    """Whether the worker's own process may take the seat, and so has to end if the lease is lost."""

    async def __call__(self, resource: Resource | None) -> Attempt:
        link, asked_at = driver.get(), clock.now()
        licensed = resource if isinstance(resource, Licensed) else Licensed()
        for refusals, pause in enumerate(back_offs(), 1):
            while isinstance(lease := await link.ask(self.request), GiveWay):
                licensed.give_way()
            if lease is None:
                return _NOT_RUN
            waited = clock.now() - asked_at
            try:
                with held(lease, watched=self.worker_takes_seat) as lost:
                    attempt: Attempt = await self.job(resource)
                break
            except Refused as refusal:
                licensed.give_way()
                if not refusal.is_worth_waiting_after(refusals):
                    return pack(self.step, Outcome.error(f"no licence, and no word of why: {refusal}", retry=False), 0)
                link.tell(SeatRefused(str(refusal), pause))
                await link.sleep(pause)
        if lost.is_set():
            licensed.give_way()
            attempt = voided(attempt, _LEASE_LOST)
        elif licensed.warm():
            link.tell(SeatsKept())
        return attempt._replace(waited=attempt.waited + waited)
