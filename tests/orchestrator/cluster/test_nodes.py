"""A real Ray cluster of three machines that share no files. One has Octave, one Luanti, and the head neither."""

import json
import re
import shutil
import signal

import pytest

from tests.support.lab import BENCHGRID, Lab, verdicts
from tests.support.network import Cluster, wait_until
from tests.support.worlds import LUANTI

pytestmark = [pytest.mark.slow, pytest.mark.needs("ip", "nsenter", "octave-cli", LUANTI, "bwrap")]
DASHBOARD = "--dashboard=http://10.9.0.2:8265"
WHERE = """
import subprocess, time
from orchestrator import Agent

class Where(Agent):
    seconds: float = 0.2
    broken: str = "nowhere"

    def solve(self, task):
        time.sleep(self.seconds)
        address = subprocess.check_output(["ip", "-br", "-4", "address", "show", "eth0"], text=True).split()[-1]
        assert self.broken not in address
        return address
"""
TRAVELLER = """
from pathlib import Path
from orchestrator import Agent, Environment, InputPath, Outcome, Step, Task
from words import LAST

class Reader(Agent):
    notes: InputPath

    def solve(self, task):
        return (self.notes / "deep/note.txt").read_text().strip()

def compare(given):
    return Outcome.scored(given.reply.text.strip() == Path(__file__).with_name("truth.txt").read_text().split()[LAST])

class Secret(Environment):
    def tasks(self):
        return [Task(f"t{n}", "Say it") for n in range(3)]

    def steps(self, task):
        return [Step(compare, sources=[Path(__file__).with_name("truth.txt")])]
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    made = Lab(tmp_path_factory.mktemp("lab"))
    made.write("where.py", WHERE)
    made.write("traveller.py", TRAVELLER)
    made.write("words.py", "LAST = -1")
    made.write("truth.txt", "it is swordfish")
    made.write("notes/deep/note.txt", "swordfish")
    made.write("solve.sh", "#!/bin/sh\ncat deep/note.txt", executable=True)
    made.questions(200)
    return made


@pytest.fixture(scope="module")
def cluster(lab):
    made = Cluster(lab.folder)
    try:
        made.add(2, "--dashboard-host=10.9.0.2", cpus=0, lacks=["octave", "luanti"])
        made.add(3, lacks=["luanti"], wait=False)
        made.add(4, lacks=["octave"])
        yield made
        wait_until(lambda: not made.ours(), 60)
    finally:
        made.close()


def run(cluster, *words, **options):
    return cluster.head.benchgrid("run", *words, "--address", cluster.ADDRESS, **options)


def test_a_mixed_experiment_scores_as_it_does_on_one_machine(lab, cluster):
    environments = {
        "circuits": {"kind": "circuits", "limit": 6},
        "models": {"kind": "simulink", "engine": "octave", "limit": 2},
        "mods": {"kind": "worlds", "limit": 1},
        "secret": {"kind": "./traveller.py:Secret"},
    }
    agents = {
        "oracle": {"kind": "oracle", "environments": ["circuits", "models", "mods"]},
        "dc": {"kind": "dc-only", "environments": ["circuits"]},
        "reader": {"kind": "./traveller.py:Reader", "notes": "notes", "environments": ["secret"]},
        "script": {"kind": "command", "run": ["./solve.sh"], "workspace": "notes", "environments": ["secret"]},
    }
    lab.experiment(agents, environments, "mixed.yaml", limits={"licences": {"MATLAB": 1}})
    run(cluster, "mixed.yaml")
    spread = verdicts(lab.trials("mixed"), "status", "score", "key")
    assert {verdict[1] for (agent, _), verdict in spread.items() if agent in ("reader", "script")} == {1}
    # The head has neither tool, and can still read what was run.
    assert json.loads(cluster.head.benchgrid("plan", "mixed.yaml", "--json"))["reused"] == len(spread)
    assert json.loads(cluster.head.benchgrid("status", "--json"))["holding"] == []
    shutil.rmtree(lab.folder / "results")
    lab.command("run", "mixed.yaml")
    assert spread == verdicts(lab.trials("mixed"), "status", "score", "key")


def test_a_need_that_no_node_can_meet_is_said_at_once(lab, cluster):
    agents = {
        "gpt": {"kind": "chat", "model": "openai/gpt-5.5", "environments": ["sums"]},
        "oracle": {"kind": "oracle"},
    }
    environments = {
        "sums": {"kind": "questions", "path": "questions.jsonl"},
        "models": {"kind": "simulink", "limit": 1},
    }
    lab.experiment(agents, environments, "unmet.yaml")
    said = run(cluster, "unmet.yaml", status=2, environment={"OPENAI_API_KEY": "only-the-driver-has-this"})
    assert re.search(r"can run agent gpt:\n +10\.9\.0\.[34]: .*OPENAI_API_KEY", said)
    assert re.search(r"can run models: simulate.*\n +10\.9\.0\.[34]: .*MATLAB is not on the PATH", said)
    assert not (lab.folder / "results/unmet").exists()


def test_a_wrong_address_token_or_machine_is_bad_input(lab, cluster):
    lab.experiment({"oracle": {"kind": "oracle"}})
    assert "its token" in run(cluster, "exp.yaml", status=2, environment={"RAY_AUTH_TOKEN": "wrong"})
    assert "its token" in run(cluster, "exp.yaml", status=2, environment={"RAY_AUTH_TOKEN": "", "RAY_AUTH_MODE": ""})
    assert "nothing answers" in cluster.head.benchgrid("run", "exp.yaml", "--address=10.9.0.2:1", status=2)
    token = {"RAY_AUTH_TOKEN": cluster.head.environment["RAY_AUTH_TOKEN"]}
    said = cluster.switch.benchgrid("run", "exp.yaml", "--address", cluster.ADDRESS, status=2, environment=token)
    assert "not one of the cluster's nodes" in said


def replies(lab, name):
    from orchestrator.store.steps import Store

    store = Store(lab.folder / "results", name)
    ours = [each for each in store.done.values() if each.experiment == name and each.result.stage == "generate"]
    return {store.output(record).text.partition("/")[0] for record in ours}


def test_pools_ask_for_more_room_use_a_new_node_and_leave_a_bad_one(lab, cluster):
    where = {"kind": "./where.py:Where", "seconds": 1, "broken": "10.9.0.4"}
    lab.experiment({"where": where}, file="grow.yaml", repeats=5)
    driver = cluster.head.start_benchgrid("run", "grow.yaml", "--address=auto")
    ray = cluster.head.python, BENCHGRID.replace("bin/benchgrid", "bin/ray")
    try:
        wait_until(lambda: "{'CPU': 1.0}: " in cluster.head.run(*ray, "status", status=None), every=1, process=driver)
        cluster.add(5)
        # Ray may put a waiting worker on the new node before the driver has looked at that node.
        wait_until(lambda: "The node 10.9.0.5 has joined" in driver.log(), process=driver)
        wait_until(lambda: "agent where avoids 10.9.0.4" in driver.log(), process=driver)
        wait_until(lambda: replies(lab, "grow") >= {"10.9.0.3", "10.9.0.5"}, process=driver)
    finally:
        cluster.head.signal_benchgrid(signal.SIGTERM)
        driver.wait()
        if 5 in cluster.nodes:
            cluster.remove(5)
    assert replies(lab, "grow") == {"10.9.0.3", "10.9.0.5"}


def test_a_job_carries_its_files_and_can_be_watched_stopped_and_resumed(lab, cluster, tmp_path):
    # This laptop is not a node, and the head cannot see its files.
    token = {"RAY_AUTH_TOKEN": cluster.head.environment["RAY_AUTH_TOKEN"]}
    laptop = cluster.switch
    laptop.run("cp", "-r", lab.folder, "/tmp/home/mine")
    agents = {
        "where": {"kind": "./where.py:Where", "seconds": 1, "environments": ["sums"]},
        "reader": {"kind": "/tmp/home/mine/traveller.py:Reader", "notes": "~/mine/notes", "environments": ["secret"]},
    }
    environments = {"sums": {"kind": "questions", "path": "questions.jsonl"}, "secret": {"kind": "traveller:Secret"}}
    laptop.run("cp", lab.experiment(agents, environments, "job.yaml"), "/tmp/home/mine")

    def benchgrid(*words, status=0):
        return laptop.benchgrid(*words, DASHBOARD, environment=token, status=status)

    submit = ["submit", "/tmp/home/mine/job.yaml", f"store={lab.folder}/results"]
    assert "temporary" in benchgrid(*submit[:2], status=2)
    assert "mlflow.uri" in benchgrid(*submit, "mlflow.enabled=true", status=2)
    job = json.loads(benchgrid(*submit, "--json"))["job"]
    assert f"{job} is running: " in benchgrid("status")
    wait_until(lambda: replies(lab, "job"))
    assert f"{job} is stopped" in benchgrid("stop", job)
    assert "Revision 1 is interrupted" in benchgrid("logs", job)
    job = json.loads(benchgrid(*submit, "environments.sums.limit=2", "--json"))["job"]
    assert "is complete" in benchgrid("logs", job, "--follow")
    assert {row["score"] for row in lab.trials("job").to_pylist() if row["agent"] == "reader"} == {1}
    assert "its token" in laptop.benchgrid("status", DASHBOARD, status=2)
