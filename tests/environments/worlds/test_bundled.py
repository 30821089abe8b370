"""Every bundled Luanti task and each of its mods, on the real server and without Ray."""

import functools
from collections import Counter

import pytest

from environments.worlds import BUNDLED, Worlds
from environments.worlds.folder import WorldFolder
from orchestrator import Output
from tests.support.worlds import LUANTI, Judge

pytestmark = [pytest.mark.slow, pytest.mark.needs(LUANTI, "bwrap")]
FOLDERS = {path.name: WorldFolder.read(path) for path in sorted((BUNDLED / "luanti").iterdir())}
FLAWS = [(name, flaw) for name, folder in FOLDERS.items() for flaw in folder.flaws()]
# The step that tries each reference mod is left out, since the sweep of the starter runs it for every task.
_baselines = {name: {"control": Output()} for name in FOLDERS}


@functools.cache
def judge(solution):
    made = Judge(Worlds(solution=solution))
    made._baselines = _baselines
    return made


def test_there_are_four_tasks_at_each_depth_that_use_all_four_random_tests():
    assert Counter(folder.public.level for folder in FOLDERS.values()) == dict.fromkeys(("L1", "L2", "L3", "L4"), 4)
    criteria = [criterion for folder in FOLDERS.values() for criterion in folder.checks.criteria.values()]
    assert len(criteria) >= 10 * len(FOLDERS)
    assert {each.random.test for each in criteria if each.random} == {"sample", "parameter", "boundary", "enumeration"}
    assert all(folder.checks.regression and "side-effect" in folder.flaws() for folder in FOLDERS.values())


@pytest.mark.parametrize("name", FOLDERS)
def test_a_differently_written_mod_passes(name):
    outcome = judge("alternative")(name)
    assert (outcome.status, outcome.score) == ("scored", 1), outcome.reason


@pytest.mark.parametrize(("name", "flaw"), FLAWS)
def test_a_flawed_mod_fails_where_it_is_meant_to(name, flaw):
    outcome = judge(f"flawed/{flaw}")(name)
    stage = "regression" if flaw == "side-effect" else "behaviour"
    assert (outcome.status, outcome.stage) == ("failed", stage), outcome.reason
    objections = [line for line in outcome.output.transcript.splitlines() if line.startswith(("FAIL", "side effect"))]
    assert any(FOLDERS[name].flaws()[flaw].fails in line for line in objections), objections
