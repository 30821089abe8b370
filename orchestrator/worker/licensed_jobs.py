"""Jobs that hold licence seats while they run. They ask the driver, and the wait is off their clocks."""

import asyncio
import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors import clock
from actors.licences import Licensed, Refused
from actors.licences.holding import held
from actors.resource import Resource
from actors.workers.worker import Job, driver
from orchestrator.api import Outcome
from orchestrator.store.records import Attempt, Result
from orchestrator.worker.packing import pack, voided

GIVE_WAY = "give way"
# A watchdog's kill would otherwise look like a crash that the agent caused.
_LEASE_LOST = "its licence lease was lost, which ended its programs"
_NOT_RUN = Attempt(Result("pending"))


class SeatRequest(NamedTuple):
    features: Mapping[str, int]
    verifying: bool


class SeatsKept:
    """Tells the driver that the worker's resource still has the seats."""


class SeatRefused(NamedTuple):
    """Tells the driver that the licence server refused a step, which will ask again."""

    reason: str
    seconds: float
    keeps_seat: bool = False


def back_offs() -> Iterator[float]:
    return (min(2.0**count, 60) for count in itertools.chain(range(7), itertools.repeat(7)))


def _given_up(step: str, refusal: Refused) -> Attempt:
    return pack(step, Outcome.error(f"no licence, and no word of why: {refusal}", retry=False), 0)


@dataclass(frozen=True, slots=True)
class Seated:
    step: str
    job: Job
    want: SeatRequest
    own_code: bool
    """The seat may be taken by the worker's own process, not only by programs that it starts."""

    def __call__(self, resource: Resource | None) -> Attempt:
        asked, licensed = clock.now(), resource if isinstance(resource, Licensed) else Licensed()
        for refusals, pause in enumerate(back_offs(), 1):
            while (lease := driver.get().ask_from_thread(self.want)) == GIVE_WAY:
                licensed.give_way()
            if lease is None:
                return _NOT_RUN
            waited = clock.now() - asked
            try:
                with held(lease, watched=self.own_code) as lost:
                    attempt: Attempt = self.job(resource)
                break
            except Refused as refusal:
                licensed.give_way()
                if not refusal.is_worth_waiting_after(refusals):
                    return _given_up(self.step, refusal)
                driver.get().tell(SeatRefused(str(refusal), pause))
                time.sleep(pause)
        if lost.is_set():
            licensed.give_way()
            attempt = voided(attempt, _LEASE_LOST)
        elif licensed.warm():
            driver.get().tell(SeatsKept())
        return attempt._replace(waited=attempt.waited + waited)


@dataclass(frozen=True, slots=True)
class SeatedAsync:
    step: str
    job: Job
    want: SeatRequest
    own_code: bool

    async def __call__(self, resource: Any) -> Attempt:
        asked = clock.now()
        for refusals, pause in enumerate(back_offs(), 1):
            if (lease := await driver.get().ask(self.want)) is None:
                return _NOT_RUN
            waited = clock.now() - asked
            try:
                with held(lease, watched=self.own_code) as lost:
                    attempt: Attempt = await self.job(resource)
                break
            except Refused as refusal:
                if not refusal.is_worth_waiting_after(refusals):
                    return _given_up(self.step, refusal)
                driver.get().tell(SeatRefused(str(refusal), pause))
                await asyncio.sleep(pause)
        attempt = voided(attempt, _LEASE_LOST) if lost.is_set() else attempt
        return attempt._replace(waited=attempt.waited + waited)
