"""The costly step: one instance runs the nominal case, which is the gate "executable", and then every scenario."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from actors.matlab import Matlab, quoted
from environments.simulink import signals
from orchestrator import File, Inputs, Outcome, Output

HARNESS = Path(__file__).with_name("benchgrid_simulate.m")
EVIDENCE = "evidence.json"
MOST_STARTS = 3
"""How many instances must die in the same scenario before the model is blamed. One may be killed from outside."""


class _InstanceDied(Exception):
    """The MATLAB instance died. The argument is the scenario that it was running."""


def simulate(given: Inputs) -> Output | Outcome:
    deaths = []
    for _ in range(MOST_STARTS):
        try:
            with given.resource as matlab:
                return _observe(matlab, given)
        except _InstanceDied as death:
            deaths.append(death.args[0])
    if len(set(deaths)) > 1:
        return Outcome.error(f"its instances keep dying, in {', '.join(deaths)}")
    return _failed(deaths[0], "the model ends or crashes its instance", "")


def _failed(scenario: str, reason: str, transcript: str, *, ran: bool = False) -> Outcome:
    """The outcome of a trial that failed in `scenario`: at the gate "executable" for the nominal case, and else at G.

    `ran` says that the simulation itself finished and only its outputs are bad, which is always a failure at G.
    """
    stage = "executable" if scenario == "nominal" and not ran else "G"
    return Outcome.failed(f"{scenario}: {reason}", stage=stage, output=Output(transcript=transcript))


def _observe(matlab: Matlab, given: Inputs) -> Output | Outcome:
    """Simulates every scenario in one instance, and gives the outputs as the evidence file.

    The first scenario that fails gives a failed outcome instead. Raises `_InstanceDied` if the instance dies.
    """
    plan, seconds = given.hidden["scenarios"], given.hidden["scenarios"]["simulation_limit"]
    for name, file in given.outputs["delivered"].files.items():
        matlab.put(name, file.read_bytes(), executable=file.executable)
    harness = matlab.show(HARNESS.name, HARNESS.read_bytes()).parent
    evidence: dict[str, dict[str, list[float]]] = {}
    transcript = ""
    for scenario in sorted(plan["runs"], key=lambda name: (name != "nominal", name)):
        run = plan["runs"][scenario]
        t = signals.times(run)
        inputs = {name: signals.sampled(shape, t).tolist() for name, shape in run["inputs"].items()}
        request = {"model": given.hidden["model"], "outputs": plan["outputs"], "parameters": run["parameters"]}
        path = matlab.show("request.json", json.dumps(request | {"t": t.tolist(), "inputs": inputs}).encode())
        # What a model keeps in persistent or global variables must not reach the next scenario.
        call = f"benchgrid_simulate({quoted(matlab.workspace)}, {quoted(path)});"
        ran = matlab.run(f"clear global; {matlab.forget_functions} addpath({quoted(harness)}); {call}", seconds)
        transcript += f"== {scenario}\n{ran.output[-5000:]}{ran.error}\n"
        if ran.ending == "died":
            raise _InstanceDied(scenario)
        if ran.ending != "ok":
            return _failed(scenario, ran.error or f"the simulation takes more than {seconds:g} s", transcript)
        try:
            evidence[scenario] = _outputs(matlab, plan, t)
        except ValueError as invalid:
            return _failed(scenario, str(invalid), transcript, ran=True)
    return Output(files={EVIDENCE: File.of(json.dumps(evidence).encode())}, transcript=transcript)


def _outputs(matlab: Matlab, plan: Mapping[str, Any], t: signals.Signal) -> dict[str, list[float]]:
    """Each output of the last simulation at the times `t`. Raises `ValueError` for one that is missing or invalid."""
    found = {}
    for index, name in enumerate(plan["outputs"], 1):
        content = matlab.take(f"benchgrid-{index}.bin")
        # The file holds doubles: one that says whether the signal is held, then its times, then as many values.
        if not content or len(content) % 16 != 8 or len(content) == 8:
            raise ValueError(f"the output {name} is missing, or is not one real value for each time")
        numbers = np.frombuffer(content)
        held, (at, values) = bool(numbers[0]), numbers[1:].reshape(2, -1)
        if not np.isfinite(values).all():
            raise ValueError(f"the output {name} is not finite")
        # Simulink logs a constant once, and a slow discrete signal last at its final sample.
        if not np.all(np.diff(at) >= 0) or (len(at) > 1 and at[-1] + np.diff(at).max() < t[-1]):
            raise ValueError(f"the output {name} stops at {at[-1]:g} s, before the end")
        found[name] = _on_grid(t, at, values, held=held).tolist()
    return found


def _on_grid(t: signals.Signal, at: signals.Signal, values: signals.Signal, *, held: bool) -> signals.Signal:
    """Resamples `values`, logged at the times `at`, to the times `t`: in steps if `held`, and otherwise linearly."""
    if len(at) == len(t) and np.allclose(at, t, atol=0):
        return values
    if not held:
        return np.asarray(np.interp(t, at, values))
    latest = np.searchsorted(at, t + (t[1] - t[0]) * 1e-6, side="right") - 1
    return np.asarray(values[np.maximum(latest, 0)])
