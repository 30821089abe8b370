"""Jobs that hold licence seats while they run. They ask the driver, and the wait is off their clocks."""

import asyncio
import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from actors.licences import Licensed, Refused
from actors.licences.holding import held
from actors.resource import Resource
from actors.worker import Job, driver
from orchestrator.store.records import Attempt, Result

GIVE_WAY = "give way"
_NOT_RUN = Attempt(Result("pending"))


class Want(NamedTuple):
    features: Mapping[str, int]
    verifying: bool


class Keep:
    """Tells the driver that the worker's resource still has the seats."""


class Waiting(NamedTuple):
    """Tells the driver that the licence server refused a step, which will ask again."""

    reason: str
    seconds: float
    keeps_seat: bool = False


def back_offs() -> Iterator[float]:
    return (min(2.0**count, 60) for count in itertools.chain(range(7), itertools.repeat(7)))


def _voided(attempt: Attempt) -> Attempt:
    """A watchdog's kill looks like a crash that the agent caused. The usage and the evidence are kept."""
    reason = "its licence lease was lost, which ended its programs"
    result = attempt.result._replace(status="error", score=None, digest="", metrics="", reason=reason)
    return attempt._replace(result=result, retry=True, fault="")


@dataclass(frozen=True, slots=True)
class Seated:
    job: Job
    want: Want
    own_code: bool
    """The seat may be taken by the worker's own process, not only by programs that it starts."""

    def __call__(self, resource: Resource | None) -> Attempt:
        asked, licensed = time.monotonic(), resource if isinstance(resource, Licensed) else Licensed()
        for pause in back_offs():
            while (lease := driver.get().ask_from_thread(self.want)) == GIVE_WAY:
                licensed.give_way()
            if lease is None:
                return _NOT_RUN
            waited = time.monotonic() - asked
            try:
                with held(lease, watched=self.own_code) as lost:
                    attempt: Attempt = self.job(resource)
                break
            except Refused as refusal:
                licensed.give_way()
                driver.get().tell_from_thread(Waiting(str(refusal), pause))
                time.sleep(pause)
        if lost.is_set():
            licensed.give_way()
            attempt = _voided(attempt)
        elif licensed.warm():
            driver.get().tell_from_thread(Keep())
        return attempt._replace(waited=attempt.waited + waited)


@dataclass(frozen=True, slots=True)
class SeatedAsync:
    job: Job
    want: Want
    own_code: bool

    async def __call__(self, resource: Any) -> Attempt:
        asked = time.monotonic()
        for pause in back_offs():
            if (lease := await driver.get().ask(self.want)) is None:
                return _NOT_RUN
            waited = time.monotonic() - asked
            try:
                with held(lease, watched=self.own_code) as lost:
                    attempt: Attempt = await self.job(resource)
                break
            except Refused as refusal:
                driver.get().tell(Waiting(str(refusal), pause))
                await asyncio.sleep(pause)
        attempt = _voided(attempt) if lost.is_set() else attempt
        return attempt._replace(waited=attempt.waited + waited)
