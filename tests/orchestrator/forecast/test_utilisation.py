import numpy as np
import pytest

import orchestrator
from orchestrator.analysis.results import Results
from orchestrator.experiment import load
from orchestrator.forecast.utilisation import PastRuns


def test_a_run_records_how_busy_its_seats_were_for_the_report_and_for_tune(lab, warm_ray):
    lab.questions(8)
    tool = {"kind": "command", "run": ["sleep", "0.2"], "sandbox": "none", "licences": {"SOLVER": 1}}
    lab.experiment({"tool": tool}, limits={"licences": {"SOLVER": 2}, "ledger": "ledger"})
    worked = sum(orchestrator.run("exp.yaml")["seconds"].to_pylist())
    revision = Results.read(load("exp.yaml")).revision
    (run,) = revision.timeline()
    (seats,) = run["seats"]
    assert (seats["name"], seats["slots"]) == ("SOLVER", 2)
    assert np.mean(seats["busy"]) * run["seconds"] == pytest.approx(worked, rel=0.05)
    assert PastRuns([revision]).overhead_seconds == run["overhead_seconds"] > 0
    assert "SOLVER seats</text>" in orchestrator.report("exp.yaml", output="r.html")[0].read_text()
