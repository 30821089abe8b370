"""Whole sweeps on real Octave."""

import json
import shutil
import threading

import pytest

import orchestrator
from environments.simulink import BUNDLED
from tests.support.lab import verdicts
from tests.support.matlab import install_standin
from tests.support.models import tool_reply

pytestmark = [pytest.mark.slow, pytest.mark.needs("octave-cli", "bwrap")]
REFERENCE = (BUNDLED / "thermal-oven/reference/oven.m").read_text()
HEAD = "function y = oven(t, u, p)\n"
MODELS = {
    "syntax": (f"{HEAD}y = (;\nend", "executable"),
    "exits": (f"{HEAD}exit(0);\nend", "executable"),
    "crashes": (f"{HEAD}kill(getpid(), 11); pause(5);\nend", "executable"),
    "hangs": (f"{HEAD}while true, end\nend", "executable"),
    "hangs later": (REFERENCE.replace("n = numel(t);", "n = numel(t); while any(u.door), end"), "G"),
    "no output": (f"{HEAD}y.chamber = t;\nend", "G"),
    "not finite": (REFERENCE.replace("y.power(k) = power", "y.power(k) = NaN"), "G"),
    "replays": (
        f"{HEAD}c = 120 - 100*exp(-t/80); y = struct('chamber', c, 'heater', c + 20, 'power', 0*t + 400);\nend",
        "G",
    ),
    "reference": (REFERENCE, None),
}


def prepare(lab, agents, **settings):
    shutil.copytree(BUNDLED / "thermal-oven", lab.folder / "tasks/oven")
    environment = {"kind": "simulink", "path": "tasks", "engine": "octave", **settings}
    lab.experiment(
        agents, {"ovens": environment}, limits={"licences": {"MATLAB": 2}, "ledger": "ledger", "attempts": 1}
    )


def work():
    return {(redo["step"], redo["why"]) for redo in orchestrator.plan("exp.yaml")["work"]}


@pytest.mark.parametrize("reuse", ["fresh", "reset"])
def test_each_bad_model_fails_at_its_gate_and_leaves_the_pool_healthy(lab, warm_ray, reuse):
    agents = {"nothing": {"kind": "nothing"}}
    for name, (model, _) in MODELS.items():
        agents[name] = {"kind": "command", "run": ["sh", "-c", 'printf %s "$M" > oven.m'], "env": {"M": model}}
    prepare(lab, agents, reuse=reuse, simulation_limit=2, access="none")
    rows = verdicts(orchestrator.run("exp.yaml"), "stage", "score")
    expected = {(name, "oven"): (stage, 0 if stage else 1) for name, (_, stage) in MODELS.items()}
    assert rows == expected | {("nothing", "oven"): ("delivered", 0)}
    summary = json.loads((lab.folder / "results/_data/experiments/exp/0001/summary.json").read_text())
    figures = {cell["agent"]: cell["headline"] for cell in summary["cells"]}
    assert figures["replays"] == {
        "delivered": 1,
        "executable": 1,
        "G": 0,
        **dict.fromkeys("AQMCRD", 0),
        "domain_thermal": 0,
    }
    assert figures["reference"]["R_after_G"] == 1


def test_a_threshold_rescores_with_no_engine_and_a_scenario_simulates_with_no_agent(lab, warm_ray):
    prepare(lab, {"oracle": {"kind": "oracle"}})
    assert orchestrator.run("exp.yaml")["score"].to_pylist() == [1]
    (lab.folder / "tasks").rename(lab.folder / "moved")
    lab.edit("exp.yaml", "path: tasks", "path: moved")
    assert work() == set()
    lab.edit("moved/oven/hidden/scoring.yaml", "good: 600, bad: 900", "good: 100, bad: 598")
    assert work() == {("score", "the task's scenarios or scoring changed")}
    # The slower of the two ovens settles in 349 s, which is now worth a half.
    assert orchestrator.rescore("exp.yaml")["score"].to_pylist() == [pytest.approx(0.5**0.15)]
    lab.edit("moved/oven/hidden/scenarios.yaml", "setpoint: 160", "setpoint: 150")
    assert work() == {("simulate", "the task's model or scenarios changed")}


def test_an_agent_solves_a_task_through_the_tools_and_cannot_read_the_scenarios(lab, warm_ray, models):
    write = f"f = fopen('oven.m', 'w'); fputs(f, char({list(REFERENCE.encode())})); fclose(f); kept = 42;"
    look = f"system('grep -rls weak_heater {lab.folder} {BUNDLED} /tmp /sandbox/workspace | wc -l'); disp(kept)"
    turns = [
        ("matlab__evaluate_matlab_code", {"code": write}, "(no output)"),
        ("matlab__evaluate_matlab_code", {"code": look}, "0\n42"),
        ("matlab__check_matlab_code", {"script_path": "oven.m"}, "No problems found."),
        (
            "shell",
            {"command": "echo 'disp(nargin(\"oven\"))' > try_it.m; octave-cli --version 2>&-"},
            "\n[exit status 126]",
        ),
        ("matlab__run_matlab_file", {"script_path": "/sandbox/workspace/try_it.m"}, "3"),
        (
            "matlab__run_matlab_file",
            {"script_path": "../x.m"},
            "Error: ../x.m is not a .m file in the working directory.",
        ),
        (
            "matlab__evaluate_matlab_code",
            {"code": "exit"},
            "MATLAB ended. The next call starts afresh, with no variables.",
        ),
        ("matlab__evaluate_matlab_code", {"code": "disp(exist('kept'))"}, "0"),
    ]
    models.answer = lambda call: (
        tool_reply(call, *turns[n][:2]) if (n := len(models.calls) - 1) < len(turns) else "Done."
    )
    prepare(lab, {"model": models.agent(tools=["task", "shell"])}, mounts=["."])
    assert verdicts(orchestrator.run("exp.yaml"), "score") == {("model", "oven"): (1,)}
    for call, (_, _, result) in zip(models.calls[1:], turns, strict=True):
        assert call.body["messages"][-1]["content"].endswith(result)
    assert "weak_heater" not in json.dumps(models.calls[0].body)


def test_a_command_reaches_the_tools_through_the_socket(lab, warm_ray):
    lab.write(
        "ask.py",
        """
        import http.client, json, os, socket, urllib.parse

        url = urllib.parse.urlsplit(os.environ["BENCHGRID_MATLAB_URL"])
        server = http.client.HTTPConnection(url.netloc)
        server.sock = socket.socket(socket.AF_UNIX)
        server.sock.connect(os.environ["BENCHGRID_MATLAB_SOCKET"])
        call = {"name": "evaluate_matlab_code", "arguments": {"code": "disp(6 * 7)"}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        server.request("POST", url.path, body, {"Content-Type": "application/json", "Accept": "application/json"})
        print(json.load(server.getresponse())["result"]["content"][0]["text"])
        """,
    )
    prepare(lab, {"tool": {"kind": "command", "run": ["python3", "ask.py"]}})
    orchestrator.run("exp.yaml")
    assert orchestrator.show("exp.yaml", "tool", "oven")[0]["steps"][0]["text"] == "Output: 42\n"


def test_the_three_conditions_give_different_tools(lab, warm_ray, models):
    seen = {}

    def answer(call):
        names = tuple(tool["function"]["name"].removeprefix("matlab__") for tool in call.body["tools"])
        seen[names] = results = [each["content"] for each in call.body["messages"] if each["role"] == "tool"]
        codes = ["disp(5)", "feval('lsode')", "sim('m')"] if "evaluate_matlab_code" in names else []
        return (
            tool_reply(call, "matlab__evaluate_matlab_code", {"code": codes[len(results)]})
            if codes[len(results) :]
            else ""
        )

    models.answer = answer
    prepare(lab, {"model": models.agent(tools=["task"])}, access={"sweep": ["full", "no-simulation", "batch"]})
    assert orchestrator.run("exp.yaml")["stage"].to_pylist() == ["delivered"] * 3
    batch, barred, full = sorted(seen, key=len)
    assert (batch, set(full) - set(barred), seen[full][0]) == (
        ("run_matlab_file",),
        {"run_matlab_test_file"},
        "Output: 5",
    )
    assert seen[barred] == ["(no output)", *["Error: Simulation is not available in this trial."] * 2]


def test_on_matlab_a_refused_seat_is_waiting_and_a_missing_licence_is_an_error(lab, models):
    variables, behaviour = install_standin(lab.home)
    lab.environment |= variables
    tool = "matlab__evaluate_matlab_code", {"code": "disp(1)"}
    models.answer = lambda call: "" if call.body["messages"][1:] else tool_reply(call, *tool)
    prepare(lab, {"oracle": {"kind": "oracle"}, "model": models.agent(tools=["task"])}, engine="matlab")
    behaviour.write_text("no-licence")
    lab.command("run", "exp.yaml", status=1)
    assert [("Error -1" in reason) for (reason,) in verdicts(lab.trials(), "reason").values()] == [True, True]

    behaviour.write_text("no-seat")
    driver = lab.start("run", "exp.yaml", forked=True)
    next(line for line in driver.stderr if "refuses a seat" in line)
    threading.Timer(2, behaviour.unlink).start()
    driver.communicate()
    assert list(verdicts(lab.trials(), "score", "stage", "attempts").values()) == [(1, None, 2), (0, "delivered", 2)]
    assert "ok      matlab" in lab.command("doctor").stdout


def with_matlab(lab):
    variables, behaviour = install_standin(lab.home)
    lab.environment |= variables
    return behaviour


@pytest.mark.parametrize("word", ["unexplained", "shutdown"])
def test_a_refusal_that_gives_no_cause_is_tried_a_few_times_and_is_then_an_error(lab, word):
    with_matlab(lab).write_text(word)
    prepare(lab, {"oracle": {"kind": "oracle"}}, engine="matlab")
    assert "The licence server refuses a seat" in lab.command("run", "exp.yaml", status=1).stderr
    (row,) = lab.trials().to_pylist()
    assert (row["status"], "no licence, and no word of why" in row["reason"]) == ("error", True)


def test_a_diagram_sees_a_short_pulse_and_its_held_signal_does_not_ramp(lab):
    with_matlab(lab)
    inputs = {"x": [[0, 0], [2.5, 0], [2.5, 1], [3.5, 1], [3.5, 0]]}
    public = {"domain": "d", "model": "m.slx", "outputs": ["passed", "held"]}
    lab.write("tasks/t/task.yaml", json.dumps(public | {"nominal": {"stop": 100, "step": 0.1, "inputs": inputs}}))
    lab.write("tasks/t/hidden/scenarios.yaml", "scenarios: {same: {family: envelope}}")
    metrics = {
        "pulse": {"dimension": "A", "of": "passed", "statistic": "max", "good": 1, "bad": 0},
        "step": {"dimension": "Q", "of": "held", "statistic": "max", "window": [0, 2.9], "good": 0, "bad": 1},
    }
    lab.write("tasks/t/hidden/scoring.yaml", json.dumps({"weights": {"A": 1, "Q": 1}, "metrics": metrics}))
    lab.write("tasks/t/spec.md", "Pass it on.")
    lab.write("tasks/t/reference/m.slx", "a model")
    lab.experiment({"oracle": {"kind": "oracle"}}, {"e": {"kind": "simulink", "path": "tasks"}})
    lab.command("run", "exp.yaml")
    assert lab.trials()["reason"].to_pylist() == ["A 100, Q 100"]


def test_tasks_that_differ_only_in_their_toolboxes_each_take_their_own_seats(lab, warm_ray):
    prepare(lab, {"oracle": {"kind": "oracle"}})
    shutil.copytree(lab.folder / "tasks/oven", lab.folder / "tasks/second")
    lab.edit("tasks/second/task.yaml", "model:", "toolboxes: [Simscape]\nmodel:")
    lab.edit("tasks/second/reference/oven.m", "n = numel(t);", "n = length(t);")
    orchestrator.run("exp.yaml", "limits.licences.Simscape=1")
    (run,) = json.loads((lab.folder / "results/_data/experiments/exp/0001/timeline.json").read_text())
    assert [lane["steps"] for lane in run["lanes"] if "simulate" in lane["name"]] == [1, 1]
    assert "Simscape" in [seats["name"] for seats in run["seats"]]
