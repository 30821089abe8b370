"""One sweep on three machines, through every kind of fault."""

import contextlib
import random
import signal
import subprocess
import time
from collections import Counter

import psutil
import pytest

from orchestrator.store.backends import backend_of
from tests.support.lab import BENCHGRID
from tests.support.network import Cluster, wait_until
from tests.support.tracked import empty_database, runs

pytestmark = [pytest.mark.slow, pytest.mark.needs("ip", "nsenter", "flock")]
KINDS = {"worker": 6, "kill_driver": 3, "node": 2, "cut": 2, "mlflow": 2, "head": 1}
KINDS |= {"suspend_driver": 2, "suspend_node": 1, "suspend_all": 1}
TIME_LIMIT = 15
TASKS = 40
# The witness folder is the only thing that the machines share, and the product knows nothing of it. A program that
# finds both of its locks taken is a third holder of the two seats. One works for as long as its node is cut off.
SOLVE = """#!/bin/bash
cd {witness}
exec 7>seat-1 8>seat-2
flock -n 7 || flock -n 8 || echo "$BENCHGRID_TASK" >>over-the-cap
echo "$BENCHGRID_TASK $BENCHGRID_REPEAT $(date +%s.%N)" >>started
[ -e hurry ] || sleep 2
while ! ip -br link show eth0 | grep -q LOWER_UP; do
    sleep 0.2
done
echo "${{BENCHGRID_TASK#t}}"
"""
QUICK_TO_NOTICE = {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "3000"}


class Storm:
    def __init__(self, lab, cluster, witness, seed):
        self.lab, self.cluster, self.witness, self.draw = lab, cluster, witness, random.Random(seed)
        self.driver, self.starts, self.committed = None, 0, set()
        self.power_on()
        empty_database(lab.folder / "mlflow.db")
        self.serve_mlflow()

    def power_on(self):
        self.cluster.add(2, cpus=0)
        self.cluster.add(3, wait=False)
        self.cluster.add(4)

    def serve_mlflow(self):
        database = f"sqlite:///{self.lab.folder}/mlflow.db"
        self.server = self.cluster.switch.serve_mlflow("--host=10.9.0.1", f"--backend-store-uri={database}")

    def records(self):
        return list(backend_of(self.lab.folder / "results/_data").records())

    def resume(self, cut_off=None):
        """Returns once it has committed something new, so that every fault meets a sweep at work."""
        before = {record[:3] for record in self.records()}
        assert self.committed <= before
        self.committed = before

        def works():
            # A healed node that Ray has given up may take a while to find that out and end.
            for number in {3, 4} - {cut_off}:
                if self.replace_if_dead(number):
                    print(f"        node {number} ended late, and was replaced", flush=True)
            if not self.driver or self.driver.poll() is not None:
                self.starts += 1
                with open(self.lab.home / "log", "a") as log:
                    words = self.cluster.head.python, BENCHGRID, "run", "exp.yaml", "--address=auto"
                    self.driver = self.cluster.head.start(*words, stdout=log)
            return any(record[:3] not in before and record.result.status == "done" for record in self.records())

        try:
            wait_until(works, 300)
        except AssertionError as failure:
            failure.add_note((self.lab.home / "log").read_text()[-5000:])
            raise

    def busy_node(self):
        return wait_until(lambda: [n for n in self.draw.sample([3, 4], 2) if self.cluster.nodes[n].processes("solve")])[
            0
        ]

    def worker(self):
        with contextlib.suppress(psutil.Error, IndexError):
            self.draw.choice(self.cluster.nodes[self.busy_node()].processes("ray::Worker")).kill()

    def kill_driver(self):
        self.cluster.head.signal_benchgrid(signal.SIGKILL)
        self.driver.wait()

    def node(self):
        self.cluster.remove(number := self.busy_node())
        self.cluster.add(number)

    def cut(self):
        self.cluster.connect(number := self.busy_node(), "down")
        if self.draw.random() < 0.3 and self.starts > 3:
            time.sleep(2)
        else:
            # Long enough for its seats to go to the other node, while its programs would still be running.
            time.sleep(1)
            self.resume(cut_off=number)
            wait_until(lambda: not self.cluster.nodes[number].processes("solve"))
            time.sleep(8)
        self.cluster.connect(number, "up")
        time.sleep(3)
        self.replace_dead_nodes()

    def suspend(self, processes):
        """For longer than the agents' time limit and the leases, while an agent is at work."""
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
            # The driver runs under `nsenter`, which stops itself when its child is stopped.
            if number == signal.SIGCONT:
                self.driver.send_signal(number)
            time.sleep(TIME_LIMIT + 3 if number == signal.SIGSTOP else 3)
        self.replace_dead_nodes()

    def replace_dead_nodes(self):
        if not self.cluster.head.processes("raylet/raylet"):
            return self.head()
        for number in (3, 4):
            self.replace_if_dead(number)

    def replace_if_dead(self, number):
        if is_dead := not self.cluster.nodes[number].processes("raylet/raylet"):
            self.cluster.remove(number)
            self.cluster.add(number)
        return is_dead

    def suspend_driver(self):
        self.busy_node()
        self.suspend(self.cluster.head.processes("bin/benchgrid"))

    def suspend_node(self):
        self.suspend(self.cluster.nodes[self.busy_node()].processes())

    def suspend_all(self):
        self.busy_node()
        self.suspend([process for node in self.cluster.nodes.values() for process in node.processes()])

    def mlflow(self):
        for process in self.cluster.switch.processes("python"):
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.server.wait()
        self.resume()
        self.serve_mlflow()

    def head(self):
        """The ledger outlives it, as it would on a disk. The other nodes run on until the new head replaces them."""
        self.cluster.remove(2)
        self.driver.wait()
        wait_until(lambda: not any(node.processes("solve") for node in self.cluster.nodes.values()))
        for number in (3, 4):
            self.cluster.remove(number)
        self.power_on()


@pytest.mark.parametrize("rounds", [0, pytest.param(5, marks=pytest.mark.lengthy)])
def test_no_fault_loses_or_repeats_a_committed_step_or_passes_the_cap(lab, tmp_path, rounds):
    (witness := tmp_path / "witness").mkdir()
    repeats = 40 if rounds else 3
    lab.questions(TASKS)
    lab.write("solve.sh", SOLVE.format(witness=witness), executable=True)
    agent = {"kind": "command", "run": ["./solve.sh"], "sandbox": "none", "licences": {"SOLVER": 1}}
    lab.experiment(
        {"tool": agent | {"time_limit": TIME_LIMIT}},
        repeats=repeats,
        limits={"licences": {"SOLVER": 2}, "ledger": "ledger", "lease_seconds": 5},
        mlflow={"uri": "http://10.9.0.1:5000", "trial_runs": False},
    )
    with contextlib.closing(Cluster(lab.folder, [witness], **QUICK_TO_NOTICE)) as cluster:
        began, storm = time.monotonic(), Storm(lab, cluster, witness, seed=9)
        faults = list(Counter(KINDS).elements()) * rounds or list(KINDS)
        storm.draw.shuffle(faults)
        for fault in faults:
            storm.resume()
            print(f"{time.monotonic() - began:4.0f} s: {fault}", flush=True)
            getattr(storm, fault)()
        (witness / "hurry").touch()
        with contextlib.suppress(subprocess.TimeoutExpired):
            storm.driver.wait(600)
        cluster.head.benchgrid("run", "exp.yaml", "--address=auto")
        wait_until(lambda: not cluster.ours() and not any(n.processes("solve") for n in cluster.nodes.values()), 60)

    assert "Traceback" not in (lab.home / "log").read_text()
    assert not (witness / "over-the-cap").exists()
    rows = lab.trials().to_pylist()
    assert sorted((row["task"], row["repeat"], row["score"]) for row in rows) == sorted(
        (f"t{n}", repeat, 1) for n in range(TASKS) for repeat in range(repeats)
    )
    records = [record for record in storm.records() if record.result.status != "error"]
    assert storm.committed <= {record[:3] for record in storm.records()}
    assert len({record.key for record in records}) == len(records)
    started = [line.split() for line in (witness / "started").read_text().splitlines()]
    finished = finish_times(lab)
    assert [start for start in started if float(start[2]) > finished[start[0], int(start[1])]] == []
    tracked = sorted((run.name, run.status) for run in runs(lab.folder / "mlflow.db", "exp"))
    assert tracked == [("revision 1", "FINISHED"), ("tool on sums", "FINISHED")]
    print(f"{dict(Counter(faults))}: {len(rows)} trials, {len(started)} agent runs, {storm.starts + 1} drivers")


def finish_times(lab):
    from orchestrator.experiment import load
    from orchestrator.grid.trials import Grid
    from orchestrator.store.steps import Store

    grid, store = Grid(load("exp.yaml")), Store(lab.folder / "results", "exp")
    trials = map(grid.trial, range(grid.size))
    return {(trial.task.id, trial.repeat): store.done[trial.reply_key()].finished for trial in trials}
