"""A user's folder, with the files that they would write and the commands that they would type."""

import contextlib
import json
import os
import select
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pyarrow as pa
import yaml

from tests.support import forks

BENCHGRID = str(Path(sys.executable).with_name("benchgrid"))


def clean_environment(home):
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "OPENBLAS_NUM_THREADS": "1",  # Its threads spin for a moment in every process that imports NumPy.
        "DOCKER_HOST": os.environ.get("DOCKER_HOST", ""),
    }


def unread_output(process):
    """What a process has printed to its log or its pipes, without waiting for more."""
    if hasattr(process, "log"):
        return process.log()[-5000:]
    printed = b""
    for stream in (process.stdout, process.stderr):
        if stream and not stream.closed and select.select([stream], [], [], 0)[0]:
            printed += os.read(stream.fileno(), 2**20)
    return printed.decode(errors="replace")


def wait_until(condition, seconds=120, every=0.02, process=None):
    """Gives the condition's first true value.

    `process` is what should bring it about. If that ends first, the wait fails at once. A failure shows its output.
    """
    deadline = time.monotonic() + seconds
    while True:
        began = time.thread_time()
        status = process.poll() if process else None
        if found := condition():
            return found
        if status is not None:
            raise AssertionError(f"the process ended first, with status {status}:\n{unread_output(process)}")
        if time.monotonic() > deadline:
            raise AssertionError(f"the awaited thing never happened\n{unread_output(process) if process else ''}")
        # A costly condition is asked less often, so that asking does not slow what it waits for.
        time.sleep(max(every, min(10 * (time.thread_time() - began), 1)))


def is_forked_benchgrid(process):
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline()).startswith(BENCHGRID)


def running(mark):
    """The `sleep` processes, in any sandbox, that were given that argument."""
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", mark]]


def verdicts(table, *columns):
    """Some columns of the rows, by agent and task; of the last repeat if there are several."""
    return {(row["agent"], row["task"]): tuple(row[name] for name in columns) for row in table.to_pylist()}


class Lab:
    def __init__(self, root):
        self.folder, self.home = root / "work", root / "home"
        self.folder.mkdir()
        self.home.mkdir()
        self.environment = clean_environment(self.home)

    def write(self, name, text, executable=False):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if executable:
            path.chmod(0o755)
        return path

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def jsonl(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def questions(self, count, name="questions.jsonl"):
        """The answer to each is its last word, so an agent that echoes that is right."""
        return self.jsonl(name, ({"id": f"t{n}", "question": f"Say {n}", "answer": str(n)} for n in range(count)))

    def experiment(self, agents, environments=None, file="exp.yaml", **settings):
        environments = environments or {"sums": {"kind": "questions", "path": "questions.jsonl"}}
        whole = {"environments": environments, "agents": agents, "mlflow": {"enabled": False}, **settings}
        return self.write(file, yaml.safe_dump(whole, sort_keys=False))

    def start(self, *arguments, prefix=(), program=BENCHGRID, forked=False, **options):
        """Starts `benchgrid`, or another program. If `forked`, it and its helpers start quickly; see `forks.py`."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*prefix, *([forks.python()] if forked else []), program, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **streams | options)

    def command(self, *arguments, status=0, **options):
        """Runs a command to its end. A plain `benchgrid` command is forked, unless `forked=False` is given."""
        options.setdefault("forked", options.get("program", BENCHGRID) == BENCHGRID and "prefix" not in options)
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=300)
        assert process.returncode == status, out + err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def trials(self, name="exp"):
        return pa.ipc.open_file(self.folder / "results" / name / "trials.arrow").read_all()

    def processes(self):
        """Those that this lab's commands started, directly or not. Ray's workers overwrite their environment."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("HOME") == str(self.home) or Path(process.cwd()) == self.folder
                if ours and process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def require_no_process_left(self):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.processes(), 60)
        assert [process.cmdline()[:3] for process in self.processes()] == []

    def end_processes(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
