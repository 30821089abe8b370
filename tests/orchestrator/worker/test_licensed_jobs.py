import asyncio
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from actors.programs.run import Launch
from actors.programs.watchdog import lease_stands
from actors.workers import lease_relay
from actors.workers.worker import driver, run_blocking
from orchestrator import Outcome, Output, Usage
from orchestrator.limits.seat_order import SeatRequest
from orchestrator.worker.licensed_jobs import WithSeats
from orchestrator.worker.packing import pack


@pytest.fixture
def lease(tmp_path, monkeypatch):
    """As a node gets it from a driver, which grants it at once."""
    monkeypatch.setattr(lease_relay, "default_folder", lambda: tmp_path)
    path = lease_relay.tend(60, 0, ["one"], [], [])[1]["one"]

    async def ask(request):
        return path

    token = driver.set(SimpleNamespace(ask=ask))
    yield path
    driver.reset(token)


def heal():
    lease_relay.tend(60, time.time(), [], ["one"], [])


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(("cut_off", "expected"), [(False, ("failed", 0, False)), (True, ("error", None, True))])
def test_a_program_killed_for_a_lost_lease_is_not_the_agents_zero(lease, waits, cut_off, expected):
    async def simulate(_):
        script = "echo up; sleep 100" if cut_off else "echo up; exit 1"
        with subprocess.Popen(Launch(["sh", "-c", script], {}, Path()).guarded(), stdout=subprocess.PIPE) as program:
            assert program.stdout.readline() == b"up\n"
            if cut_off:
                os.utime(lease, (0, 0))
        heal()
        return pack("simulate", Outcome.failed("the simulator died", output=Output(usage=Usage(cost_usd=2))), 1)

    job = WithSeats("simulate", simulate, SeatRequest({"matlab": 1}, verifying=True), False)
    attempt = (asyncio.run if waits else run_blocking)(job(None))
    assert (attempt.result.status, attempt.result.score, attempt.retry) == expected
    assert attempt.result.cost_usd == 2
    heal()
    assert lease_stands(lease)
