"""The driver's side of licences: which waiting step gets the next seat, and which warm worker gives one up."""

import contextlib
import math
from collections.abc import Callable, Iterator, Set
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from actors import clock
from actors.licences import Ledger, default_folder, lmstat, snapshot
from actors.workers.cluster import Cluster
from actors.workers.lease_relay import SILENCE, Relay
from orchestrator.api import BadInput
from orchestrator.experiment import Experiment, Limits
from orchestrator.worker.licensed_jobs import GIVE_WAY, SeatRequest

POLL_SECONDS = 0.02
IDLE_SECONDS = 120
_BEAT_SECONDS = 2
_LONG_WAIT = 20
DELIVERY_SECONDS = 60


class Grant(NamedTuple):
    step: int
    ticket: Any
    answer: str | None
    """A lease's path, `GIVE_WAY`, or None if the step is not to run."""


@dataclass
class _Waiter:
    worker: int
    ticket: Any
    want: SeatRequest
    purpose: str
    node: str


@dataclass
class _Warm:
    lease: Path
    want: SeatRequest
    idle_since: float


def ledger_folder(limits: Limits) -> Path:
    return limits.ledger or default_folder()


def poll_server(limits: Limits) -> dict[str, int]:
    assert limits.lmstat
    return lmstat.poll(limits.lmstat.command, snapshot(ledger_folder(limits)), limits.lmstat.reserve)


class LicenceQueue:
    def __init__(self, experiment: Experiment, cluster: Cluster | None = None) -> None:
        self.notice: Callable[[str], None] = print
        self._limits = limits = experiment.limits
        self._cluster = cluster
        self._relay = Relay(cluster, limits.lease_seconds) if cluster else None
        self._on_the_way: dict[int, tuple[Any, Future[str], float]] = {}
        """The grants whose leases have yet to reach their nodes, each with the time when it was sent."""
        self._waiting: dict[int, _Waiter] = {}
        self._in_use: dict[int, tuple[int, Path, SeatRequest]] = {}
        self._warm: dict[int, _Warm] = {}
        self._beat_at = self._polled_at = 0.0
        self._blocked: set[str] = set()
        self._idle_since = math.inf
        self._said: set[str] = set()
        self._polling: Future[dict[str, int]] | None = None
        try:
            self._outer = poll_server(limits) if limits.lmstat else {}
        except OSError as error:
            raise BadInput(f"limits.lmstat: {error}") from None
        silence = SILENCE * limits.lease_seconds if cluster else 0
        try:
            self._ledger = Ledger(ledger_folder(limits), experiment.name, limits.caps, silence)
        except OSError as error:
            raise BadInput(f"limits.ledger: cannot use {error.filename}: {error.strerror}") from None

    @property
    def waiting(self) -> set[int]:
        return {*self._waiting, *self._on_the_way}

    def want(self, step: int, worker: int, ticket: Any, want: SeatRequest, purpose: str, node: str = "") -> None:
        self._end(step)
        self._waiting[step] = _Waiter(worker, ticket, want, purpose, node)

    def keep(self, now: float, step: int) -> None:
        """The step is over, and its worker's resource still has the seats."""
        worker, lease, want = self._in_use.pop(step)
        self._warm[worker] = _Warm(lease, want, now)

    def refused(self, step: int, reason: str, *, keeps_seat: bool) -> None:
        self._say_once(f"The licence server refuses a seat, so the step waits: {reason[:200]}")
        if not keeps_seat:
            self._end(step)

    def end_step(self, step: int) -> None:
        self._waiting.pop(step, None)
        self._end(step)

    def _end(self, step: int) -> None:
        self._on_the_way.pop(step, None)
        if step in self._in_use:
            self._release(self._in_use.pop(step)[1])

    def _release(self, lease: Path) -> None:
        self._ledger.release(lease)
        if self._relay:
            self._relay.recall(lease)

    def _hand_over(self, step: int, waiter: _Waiter, lease: Path) -> Iterator[Grant]:
        self._in_use[step] = waiter.worker, lease, waiter.want
        if self._relay:
            self._on_the_way[step] = waiter.ticket, self._relay.lend(lease, waiter.node), clock.now()
        else:
            yield Grant(step, waiter.ticket, str(lease))

    def undelivered(self, now: float) -> dict[int, str]:
        """The workers whose nodes do not take their leases, with the reason. They would wait for ever."""
        late = [self._in_use[step] for step, (*_, sent) in self._on_the_way.items() if now - sent > DELIVERY_SECONDS]
        return {
            worker: f"its licence lease did not reach its node: {self._relay.trouble(lease)}"
            for worker, lease, _ in late
            if self._relay
        }

    def cool(self, worker: int) -> None:
        if worker in self._warm:
            self._release(self._warm.pop(worker).lease)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.notice(text)

    def decide(self, now: float, halted: Callable[[int], object], promised: Set[str]) -> Iterator[Grant]:
        """A verifier is about to ask for the `promised` features, so no agent gets one of them first."""
        for step in [step for step in self._waiting if halted(step)]:
            yield Grant(step, self._waiting.pop(step).ticket, None)
        try:
            yield from self._renew_warm()
            yield from self._grant(now, promised)
        except TimeoutError:
            pass
        except OSError as error:
            self._say_once(f"Cannot use the licence ledger ({error.strerror}), so no seat is taken until it is back.")
        for step in [step for step, (_, path, _) in self._on_the_way.items() if path.done()]:
            ticket, path, _ = self._on_the_way.pop(step)
            yield Grant(step, ticket, path.result())

    def _renew_warm(self) -> Iterator[Grant]:
        again = {step: waiter for step, waiter in self._waiting.items() if waiter.worker in self._warm}
        contested = self._ledger.contested(self._outer) if again else set()
        for step, waiter in again.items():
            del self._waiting[step]
            if contested.isdisjoint(waiter.want.features):
                yield from self._hand_over(step, waiter, self._warm.pop(waiter.worker).lease)
            else:
                self.cool(waiter.worker)
                yield Grant(step, waiter.ticket, GIVE_WAY)

    def _take(self, waiter: _Waiter) -> Path | None:
        node = self._cluster.nodes.get(waiter.node) if self._cluster else None
        return self._ledger.take(waiter.want.features, waiter.purpose, self._outer, node.hostname if node else "")

    def _grant(self, now: float, promised: Set[str]) -> Iterator[Grant]:
        blocked: set[str] = set()
        held_back: set[str] = set()
        for step, waiter in sorted(self._waiting.items(), key=lambda item: not item[1].want.verifying):
            features = waiter.want.features
            if not waiter.want.verifying and not promised.isdisjoint(features):
                held_back |= set(features)
            elif blocked.isdisjoint(features) and (lease := self._take(waiter)):
                del self._waiting[step]
                yield from self._hand_over(step, waiter, lease)
            else:
                blocked |= set(features)
        self._ledger.withdraw(blocked | held_back)
        self._blocked, self._idle_since = blocked, self._idle_since if blocked and not self._in_use else now
        if now - self._idle_since > _LONG_WAIT:
            self._say_once(f"Waiting for seats ({', '.join(sorted(blocked))}). `benchgrid status` shows who has them.")

    def resting(self, now: float, busy: set[int]) -> list[int]:
        """The idle workers that must now close their instances, for a waiting step or for having been idle long."""
        idle = {worker: warm for worker, warm in self._warm.items() if worker not in busy}
        wanted = set(self._blocked)
        with contextlib.suppress(OSError):
            wanted |= self._ledger.contested(self._outer) if idle else set()
        due = [
            w for w, warm in idle.items() if wanted & set(warm.want.features) or now - warm.idle_since > IDLE_SECONDS
        ]
        for worker in due:
            self.cool(worker)
        return due

    def beat(self, now: float, progress: Callable[[], str]) -> None:
        if now >= self._beat_at:
            self._beat_at = now + _BEAT_SECONDS
            with contextlib.suppress(OSError):
                self._ledger.beat(progress())
        if self._polling and self._polling.done():
            try:
                self._outer = self._polling.result()
            except OSError as error:
                self._say_once(f"limits.lmstat failed ({error}), so its last figures stand.")
            self._polling, self._polled_at = None, now
        if (server := self._limits.lmstat) and not self._polling and now >= self._polled_at + server.every:
            self._polling = Future()
            Thread(target=self._poll, args=[self._polling], daemon=True).start()

    def _poll(self, result: Future[dict[str, int]]) -> None:
        try:
            result.set_result(poll_server(self._limits))
        except OSError as error:
            result.set_exception(error)

    def close(self) -> None:
        if self._relay:
            self._relay.close()
        self._ledger.close()
