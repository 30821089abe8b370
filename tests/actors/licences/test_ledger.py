import asyncio
import json
import os
import random
import time

import pytest

from actors.licences import Ledger, snapshot
from actors.licences.holding import held
from actors.licences.ledger import REISSUE_SECONDS
from actors.programs.run import Launch, run_program
from tests.support.lab import wait_until


def take(ledger, **features):
    return ledger.take(features, "a step", {})


def test_the_lowest_live_cap_wins(tmp_path):
    wide, narrow = Ledger(tmp_path, "wide", {"a": 3}), Ledger(tmp_path, "narrow", {"a": 1})
    assert take(wide, a=1) and not take(wide, a=1)
    assert snapshot(tmp_path)["features"] == {"a": {"held": 1, "cap": 1}}
    narrow.close()
    assert take(wide, a=2)


def test_small_requests_do_not_starve_a_large_one_and_other_features_pass_it(tmp_path):
    small, large, other = (Ledger(tmp_path, name, {"a": 2, "b": 1, "c": 1}) for name in ("small", "large", "other"))
    first = take(small, a=1)
    assert not take(large, a=2, b=1) and not take(small, a=1) and take(other, c=1)
    assert [entry["sweep"] for entry in snapshot(tmp_path)["waiting"]] == ["large", "small"]
    assert small.contested({}) == {"a", "b"}
    small.release(first)
    assert not take(small, a=1) and take(large, a=2, b=1)


@pytest.mark.parametrize("seed", range(3))
def test_random_requests_keep_every_cap_and_all_are_served(tmp_path, seed):
    draw, caps = random.Random(seed), {"a": 3, "b": 2, "c": 1}
    ledgers = [Ledger(tmp_path, str(number), caps) for number in range(3)]
    wanted = {
        ledger: [
            {name: draw.randint(1, caps[name]) for name in draw.sample("abc", draw.randint(1, 3))} for _ in range(15)
        ]
        for ledger in ledgers
    }
    leases = []
    for _ in range(2000):
        if not (hungry := [ledger for ledger in ledgers if wanted[ledger]]):
            break
        if lease := take(ledger := draw.choice(hungry), **wanted[ledger][0]):
            leases.append((ledger, lease, wanted[ledger].pop(0)))
        assert all(sum(features.get(name, 0) for *_, features in leases) <= cap for name, cap in caps.items())
        if leases and draw.random() < 0.3:
            ledger, lease, _ = leases.pop(draw.randrange(len(leases)))
            ledger.release(lease)
    assert not any(wanted.values())


def test_a_seat_stays_taken_while_its_program_lives_and_a_lost_lease_ends_the_program(tmp_path):
    ledger = Ledger(tmp_path / "ledger", "one", {"a": 1})
    lease = take(ledger, a=1)

    async def run():
        launch = Launch(["sh", "-c", "touch up; sleep 600"], dict(os.environ), tmp_path)
        with held(str(lease), watched=False):
            program = asyncio.create_task(run_program(launch, stdin=b"", deadline=60, output_limit=100))
            await asyncio.to_thread(wait_until, (tmp_path / "up").exists)
        ledger.release(lease)
        assert not take(ledger, a=1)
        lease.unlink()
        return await program

    finished = asyncio.run(run())
    assert (finished.status, finished.timed_out) == (143, False)
    with pytest.raises(FileNotFoundError), held(str(lease), watched=False):
        pass


def test_another_machines_seat_is_reissued_only_after_its_watchdog_must_have_acted(tmp_path):
    ledger = Ledger(tmp_path, "here", {"a": 1})
    lease = take(ledger, a=1)
    ledger.release(lease)
    lease.write_text(json.dumps(json.loads(lease.read_text()) | {"machine": "another"}))
    for silence, free in ((REISSUE_SECONDS - 10, False), (REISSUE_SECONDS + 1, True)):
        os.utime(lease, (time.time() - silence,) * 2)
        assert bool(take(ledger, a=1)) == free


def test_a_sweep_keeps_its_place_for_one_feature_while_it_takes_another(tmp_path):
    holder, both, late = (Ledger(tmp_path, name, {"a": 1, "b": 1}) for name in ("holder", "both", "late"))
    lease = take(holder, a=1)
    assert not take(both, a=1) and take(both, b=1) and not take(late, a=1)
    holder.release(lease)
    assert not take(late, a=1) and take(both, a=1)
