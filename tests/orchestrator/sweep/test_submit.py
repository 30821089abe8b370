import pytest

import orchestrator
from orchestrator import BadInput


def test_a_ledger_in_a_jobs_own_folder_is_refused_since_no_other_sweep_sees_it(lab, monkeypatch):
    lab.questions(1)
    path = lab.experiment({"oracle": {"kind": "oracle"}}, store=f"{lab.folder}/results", limits={"ledger": "ledger"})
    assert "limits.ledger" in lab.command("submit", path, "--dashboard=unused", status=2).stderr
    assert "--dashboard" in lab.command("submit", path, "limits.ledger=/shared", "--dashboard=unused", status=2).stderr
    (folder := lab.folder / "runtime_resources/working_dir_files/job").mkdir(parents=True)
    monkeypatch.chdir(folder)
    with pytest.raises(BadInput, match=r"limits\.ledger"):
        orchestrator.run(path)
