"""Calls SimuVerity's command line."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from actors.programs import Launch, run_program
from orchestrator import External, File

_WITHHELD = re.compile(r"^RAY_|KEY|TOKEN|SECRET|PASSWORD")
_LONGEST_LOG = 100_000


@dataclass(frozen=True)
class Call:
    """What one call left behind."""

    folder: Path
    """The run's own folder."""
    receipt: dict[str, Any]
    """The call's result file; empty if it wrote none. Failed runs exit with 0 too, so only this tells the outcome."""
    complaint: str
    """The exit status and the end of standard error, for messages."""
    timed_out: bool

    def logs(self, *patterns: str) -> str:
        """The end of each file in the run's folder that matches one of the patterns, under its name."""
        paths = (path for pattern in patterns for path in sorted(self.folder.glob(pattern)))
        texts = ((path.relative_to(self.folder), path.read_text(errors="replace")[-_LONGEST_LOG:]) for path in paths)
        return "".join(f"--- {name}\n{text}\n" for name, text in texts if text.strip())


@dataclass
class Program(External):
    """SimuVerity's command line as a step's resource.

    Where the checkout lies stays out of keys. The steps read the digests of its files instead.
    """

    root: Path = field(compare=False)
    python: str | None = field(compare=False)
    limit: float = field(compare=False)

    def require(self) -> None:
        """Raises `OSError` unless the scorers can import their packages.

        They run under `python -I`, which ignores PYTHONPATH and what `pip install --user` installed.
        """
        python = self.python or sys.executable
        if subprocess.run([python, "-I", "-c", "import numpy, h5py"], capture_output=True).returncode:
            raise OSError(
                "SimuVerity's scorers need numpy and h5py in the interpreter's own site-packages. "
                f"Run, without --user: {python} -m pip install numpy h5py"
            )

    @contextlib.contextmanager
    def called(self, files: Mapping[str, File], *words: str) -> Iterator[Call]:
        """Runs SimuVerity's command line with the arguments `words`, and gives what the call left behind.

        It runs in a temporary folder whose `given/` holds the files, and which lasts for the block. A failure or a
        time-out raises nothing. Each call gets a new run id, since one can be used only once.
        """
        run = f"bg-{uuid.uuid4().hex[:20]}"
        with tempfile.TemporaryDirectory(prefix="sv-", ignore_cleanup_errors=True) as temporary:
            scratch = Path(temporary)
            for name, file in files.items():
                path = scratch / "given" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.read_bytes())
                path.chmod(0o755 if file.executable else 0o644)
            command = [self.python or sys.executable, "-m", "simuverity.cli", "--repo", str(self.root), *words]
            command += ["--scoring-run-id", run, "--output", temporary]
            env = {name: value for name, value in os.environ.items() if not _WITHHELD.search(name)}
            launch = Launch(command, env | {"PYTHONPATH": str(self.root / "src"), "TMPDIR": temporary}, scratch)
            try:
                finished = asyncio.run(run_program(launch, stdin=b"", deadline=self.limit, output_limit=2**28))
            finally:
                # SimuVerity leaves this folder behind when it is stopped.
                shutil.rmtree(Path.home() / ".svr" / f"sv-score-{run}", ignore_errors=True)
            receipt = {}
            with contextlib.suppress(OSError, ValueError):
                receipt = json.loads((scratch / run / "evaluation_result.json").read_bytes())
            said = finished.stderr.decode(errors="replace").strip()[-500:]
            yield Call(scratch / run, receipt, f"exit status {finished.status}: {said}", finished.timed_out)
