"""One real Ray node, to which the driver's line fails in ways that Ray does not report."""

import pytest

import orchestrator
from actors.workers.cluster import Cluster
from orchestrator.engine import licence_queue, step_jobs
from orchestrator.placement import lanes
from orchestrator.scheduler import blame

ECHO = {"kind": "command", "run": ["sh", "-c", "tail -c 1"], "sandbox": "none"}
SILENT = """
    import re
    from orchestrator import Agent

    class Silent(Agent):
        def solve(self, task):
            re.fullmatch("(a+)+", "a" * 60 + "b")  # The interpreter never gets to run another thread.
    """


def unreachable(*_):
    raise OSError("the node does not answer")


def run(lab, agent, **limits):
    lab.questions(1)
    lab.experiment({"one": agent}, limits={"attempts": 1, **limits})
    (row,) = orchestrator.run("exp.yaml", address="auto").to_pylist()
    return row["status"], row["reason"]


@pytest.mark.parametrize(
    ("cut_off", "expected"),
    [(False, ("failed", "out of time after 1 s")), (True, ("error", "the worker stopped answering"))],
)
def test_silence_is_the_agents_zero_only_if_its_node_can_be_reached(lab, warm_ray, monkeypatch, cut_off, expected):
    lab.write("silent.py", SILENT)
    if cut_off:
        monkeypatch.setattr(Cluster, "call", unreachable)
        monkeypatch.setattr(blame, "EXAMINATION_SECONDS", 1)
    monkeypatch.setattr(step_jobs, "_HUNG_SECONDS", 1)
    assert run(lab, {"kind": "./silent.py:Silent", "time_limit": 1}) == expected


def test_a_node_that_cannot_take_a_lease_gives_an_error_and_no_hang(lab, warm_ray, monkeypatch):
    def call(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Cluster, "call", call)
    monkeypatch.setattr(licence_queue, "DELIVERY_SECONDS", 1)
    found = run(lab, ECHO | {"licences": {"SOLVER": 1}}, licences={"SOLVER": 1}, ledger="ledger")
    assert found == ("error", "its licence lease did not reach its node: No space left on device")


def test_a_worker_with_another_build_takes_no_step(lab, warm_ray, monkeypatch):
    monkeypatch.setattr(lanes, "build_id", lambda: "another")
    monkeypatch.setattr("orchestrator.engine.workers._PLACING_SECONDS", 3)
    assert run(lab, ECHO) == ("pending", "")
