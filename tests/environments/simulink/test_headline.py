import orchestrator
from environments.simulink.headline import GATES
from tests.support.results import store_results

# Of 101 tasks × 3 repeats, those that got past each gate, and the sum of the scores. From the leaderboard of
# SimuVerity (github.com/SimuVerity/SimuVerity, Apache-2.0).
COUNTS = {"opus": (287, 262, 233, 43.28360891 * 3), "glm": (291, 146, 40, 5.02690996 * 3)}
BENCHMARK = """
from environments.simulink import Simulink
from orchestrator import Step, Task

def score(given): ...

class Released(Simulink):
    def tasks(self):
        return [Task(str(n), "", tags={"domain": "any", "dimensions": "AQ"}) for n in range(101)]

    def steps(self, task):
        return [Step(score)]
"""


def test_rows_with_the_published_counts_give_the_published_rates(lab):
    def verdict(agent, task, repeat):
        *passed, total = COUNTS[agent]
        for gate, count in zip(GATES, passed, strict=True):
            if (3 * int(task) + repeat) * 7 % 303 >= count:
                return {"status": "failed", "stage": gate}
        return {"score": total / passed[-1], "metrics": [("A", 0.5), ("Q", 1)]}

    lab.write("released.py", BENCHMARK)
    lab.experiment(
        {name: {"kind": "nothing"} for name in COUNTS}, {"sv": {"kind": "./released.py:Released"}}, repeats=3
    )
    results = store_results(verdict)
    for agent, published in {"opus": [94.72, 86.47, 76.90], "glm": [96.04, 48.18, 13.20]}.items():
        for figures in ("headline", "funnel"):
            assert [round(100 * results.cells["sv", agent][figures][gate], 2) for gate in GATES] == published
    orchestrator.report("exp.yaml", output="tables.md")
    tables = (lab.folder / "tables.md").read_text()
    assert "| opus | 94.72 | 86.47 | 76.90 |" in tables and "| opus | 1 | 1 | 42.86 (" in tables
