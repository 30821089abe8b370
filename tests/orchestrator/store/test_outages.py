"""S3 failing at one chosen moment. A folder stands in for the server."""

import shutil
import sys
from pathlib import Path

import pytest
from pyarrow import fs

from orchestrator import cli
from orchestrator.store import bucket


class Failing:
    def __init__(self, root):
        self.requests, self.fails_at = 0, None
        self._disk = fs.SubTreeFileSystem(str(root), fs.LocalFileSystem())

    def __getattr__(self, name):
        self.requests += 1
        if self.requests == self.fails_at:
            raise OSError("AWS Error NETWORK_CONNECTION")
        return getattr(self._disk, name)


@pytest.mark.parametrize("command", ["plan", "diff", "compare gpt script", "show script t1 --repeat=0", "export out.csv"])
def test_a_failed_request_is_said_as_such_and_never_taken_for_damage(lab, monkeypatch, capsys, command):
    shutil.copytree(Path(__file__).with_name("format_1"), lab.folder, dirs_exist_ok=True)
    storage, (name, *words) = Failing(lab.folder), command.split()
    monkeypatch.setattr(bucket, "_filesystem", lambda *_: storage)
    monkeypatch.setattr(sys, "argv", ["benchgrid", name, "study.yaml", *words, "store=s3://store"])

    def outcome(fails_at):
        storage.requests, storage.fails_at = 0, fails_at
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, "NETWORK_CONNECTION" in capsys.readouterr().err

    assert outcome(None) == (0, False)
    assert {outcome(number + 1) for number in range(storage.requests)} == {(2, True)}
