import functools
import pickle

from orchestrator import Agent
from orchestrator.worker.loaded_agents import LoadedAgent


class Ensemble(Agent):
    model: str = "a"
    stops: list[str] = []  # noqa: RUF012

    @functools.cached_property
    def client(self):
        return [self.model]

    def solve(self, task):
        return ""


def test_trials_share_a_cached_property_but_an_agents_own_copies_and_deletions_do_not(monkeypatch):
    monkeypatch.setattr("orchestrator.worker.file_transfer.loads", lambda _: Ensemble())
    loaded = LoadedAgent(pickle.dumps(None))
    first, second = loaded.for_one_trial(), loaded.for_one_trial()
    member = first.model_copy(update={"model": "b"})
    assert (first.client is second.client, member.client) == (True, ["b"])
    del first.client
    assert first.client is not second.client
