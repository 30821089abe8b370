"""Notes when a local MLflow database was last up to date, so that a run which changes nothing need not wait for MLflow.

The note is `mlflow.json` in the experiment's folder, and can be deleted.
"""

import contextlib
from pathlib import Path

from actors.workers.build_id import build_id
from orchestrator import keys
from orchestrator.api import BadInput
from orchestrator.store import files
from orchestrator.store.revisions import Revisions


class Receipt:
    """Holds while neither the database's files, the revisions' summaries and reports, nor `settings` have changed."""

    def __init__(self, database: Path, revisions: Revisions, settings: object) -> None:
        self._database_files = [database, database.with_name(f"{database.name}-wal")]
        self._revisions = revisions
        self._settings = settings
        self._path = revisions.folder / "mlflow.json"
        self._wanted = ""

    def _state(self) -> str:
        return keys.digest([self._wanted, list(map(files.version_of, self._database_files))])

    def holds(self) -> bool:
        """Whether MLflow has all that the store has now."""
        with contextlib.suppress(OSError, BadInput):
            revisions = self._revisions.all()
            summaries = [each.summary() for each in revisions]
            others = [[each.plan["id"], str(files.version_of(each.folder / "report.html"))] for each in revisions]
            self._wanted = keys.digest([self._settings, build_id(), summaries, others])
            # An error that was tried again and erred again needs a new trace, but leaves the summary as it was.
            has_errors = not summaries[-1] or any(cell["error"] for cell in summaries[-1]["cells"])
            return not has_errors and bool(files.read_json(self._path) == self._state())
        return False

    def remove(self) -> None:
        """Call this before MLflow is written to during a run."""
        with contextlib.suppress(OSError):
            self._path.unlink(missing_ok=True)

    def write(self) -> None:
        """Notes that MLflow now has what the store had at the last call of `holds`."""
        with contextlib.suppress(OSError, BadInput):
            files.write_passing_json(self._path, self._state())
