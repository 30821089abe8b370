import numpy as np
import pytest

import orchestrator
from tests.support.results import store_scores


def passing(tasks):
    return (np.arange(40) < tasks)[:, None].astype(float)


def test_diff_names_the_conclusions_that_fell_turned_or_arose(lab):
    store_scores(lab, {"a": passing(30), "b": passing(20), "c": passing(10), "gone": passing(0)})
    store_scores(lab, {"a": passing(21), "b": passing(20), "c": passing(35)})
    store_scores(lab, {"a": passing(30), "b": passing(20), "c": passing(35)})

    def conclusions(found):
        return {(each["better"], each["worse"]): each["change"] for each in found["conclusions"]}

    found = orchestrator.diff("exp.yaml", new=2)
    assert conclusions(found) == {("a", "b"): "lost", ("a", "c"): "reversed", ("b", "c"): "reversed"}
    assert (len(found["changes"]), found["trials_added"], found["trials_removed"]) == (34, 0, 40)
    moves = {
        each["agent"]: (each["after"] and each["after"]["rank"], each["rose"], each["fell"]) for each in found["agents"]
    }
    assert moves == {"a": (2, 0, 9), "b": (3, 0, 0), "c": (1, 25, 0), "gone": (None, 0, 0)}
    assert conclusions(orchestrator.diff("exp.yaml")) == {("a", "b"): "new", ("c", "a"): "lost"}

    printed = lab.command("diff", "exp.yaml", "1", "2").stdout
    assert "No longer holds: a is better than b on sums" in printed and "Reversed: c is now better than a" in printed
    assert printed.count("  was  ") == 10
    assert lab.command("diff", "exp.yaml", "1", "2", "--all").stdout.count("  was  ") == 34


def test_a_revision_that_is_not_there_is_bad_input(lab):
    store_scores(lab, {"a": [[1]]})
    with pytest.raises(orchestrator.BadInput, match="no revision before 1"):
        orchestrator.diff("exp.yaml")
    with pytest.raises(orchestrator.BadInput, match="no revision 7; its latest is 1"):
        orchestrator.diff("exp.yaml", old=7)
