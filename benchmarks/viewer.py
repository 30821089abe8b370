"""How long the viewer's pages take to open at a million trials and at a thousand, and with a 5 MB conversation.

See docs/reference/benchmarks.md.
"""

import argparse
import contextlib
import itertools
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from playwright.sync_api import Page, sync_playwright

from orchestrator import Message, Outcome, Output, ToolCall
from orchestrator.experiment import load
from orchestrator.grid.trials import Grid, Trial, walk
from orchestrator.store.segments import NewRecord
from orchestrator.store.steps import Store
from orchestrator.worker.packing import pack

BENCHGRID = str(Path(sys.executable).with_name("benchgrid"))
AGENTS, REPEATS, ROUNDS, TRIALS_PER_COMMIT = 10, 5, 7, 200
MOST_TIMES_AS_LONG = 3
LONGEST_FREEZE_SECONDS = 0.5
PAGES = {
    "the list": "trials?page={round}",
    "the list, filtered and sorted": "trials?agent=agent-{round}&score=wrong&tag=level%3D1&sort=-seconds",
    "a trial": "trials/{row}",
    "the leaderboard": "",
    "a search in the replies": "trials?search=is+{round}7",
}
"""Each round asks for another address, so that no answer comes from a cache. The last has no target."""
WATCH_FOR_FREEZES = """
window.longest = 0;
new PerformanceObserver((list) => list.getEntries().forEach((task) => (longest = Math.max(longest, task.duration))))
  .observe({ type: "longtask", buffered: true });
"""


def _long_conversation() -> Iterator[Message]:
    """5 MB in 1,000 messages, with Markdown, formulas and tools' output."""
    for turn in range(500):
        call = ToolCall(id=str(turn), name="shell", arguments={"command": f"cat {turn}.log"})
        yield Message("assistant", f"**Step {turn}** gives $x^2/{turn}$.\n\n" * 40, tool_calls=[call])
        yield Message("tool", f"line of the log of turn {turn:06}\n" * 290, answers=call)


def _reply(number: int, trial: Trial) -> Output:
    conversation = list(_long_conversation()) if number == 0 else []
    return Output(f"{trial.agent.name} finds that the answer is {trial.task.id}.", conversation=conversation)


def make_store(folder: Path, trials: int) -> None:
    """Stores made-up replies and verdicts, which is far quicker than running them, and has `run` save the revision."""
    folder.mkdir(parents=True)
    tasks = range(trials // AGENTS // REPEATS)
    rows = ({"id": str(n), "question": f"Say {n}", "answer": str(n), "level": n % 3} for n in tasks)
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings = {
        "environments": {"sums": {"kind": "questions", "path": "questions.jsonl"}},
        "agents": {f"agent-{n}": {"kind": "./agent.py:Stored", "number": n} for n in range(AGENTS)},
        "repeats": REPEATS,
        "store": str(folder / "results"),
        "mlflow": {"enabled": False},
    }
    (folder / "agent.py").write_text(
        "from orchestrator import Agent\nclass Stored(Agent):\n    number: int\n    def solve(self, task): 1 / 0\n"
    )
    (folder / "exp.yaml").write_text(json.dumps(settings))
    experiment, draw = load(folder / "exp.yaml"), random.Random(0)
    grid = Grid(experiment)
    verdicts = [pack("match", Outcome.scored(score, "made up"), 0.001) for score in (0, 1)]
    with contextlib.closing(Store(experiment.store, experiment.name)) as store:
        store.create()
        numbers = iter(range(grid.size))
        while batch := {number: grid.trial(number) for number in itertools.islice(numbers, TRIALS_PER_COMMIT)}:
            replies = (pack("generate", _reply(number, trial), draw.random()) for number, trial in batch.items())
            store.commit([NewRecord(trial.reply_key(), 0, next(replies)) for trial in batch.values()])
            keys = dict.fromkeys(walk(trial, store.done)[-1].key for trial in batch.values())
            store.commit([NewRecord(key, 0, draw.choice(verdicts)) for key in keys])
    subprocess.run([BENCHGRID, "run", "exp.yaml"], cwd=folder, check=True, capture_output=True)


@contextlib.contextmanager
def viewer(page: Page, folder: Path) -> Iterator[str]:
    """Starts the viewer, prints how long its first page took from then, and gives the revision's address."""
    began = time.perf_counter()
    command = [BENCHGRID, "view", "exp.yaml", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            page.goto(re.findall(r"http://\S+", process.stdout.readline())[0], timeout=300_000)
            print(f"{folder.name} trials: {time.perf_counter() - began:.1f} s from the command to the first page")
            yield page.url
        finally:
            process.terminate()


class Opening(NamedTuple):
    """The seconds until a page has loaded, and the part of them that the server took."""

    whole: float
    server: float


def open_page(page: Page, address: str) -> Opening:
    began = time.perf_counter()
    response = page.goto(address)
    assert response and response.ok, address
    timing = response.request.timing
    return Opening(time.perf_counter() - began, (timing["responseStart"] - timing["requestStart"]) / 1000)


def measure(page: Page, sites: dict[int, str]) -> bool:
    """Prints the times for two sizes of store, the smaller first, and gives whether the targets are met."""
    ratios = []
    for name, pattern in PAGES.items():
        openings: dict[int, list[Opening]] = {size: [] for size in sites}
        for number, size in itertools.product(range(1, ROUNDS + 1), sites):
            address = sites[size] + pattern.format(round=number, row=size * number // (ROUNDS + 1))
            openings[size].append(open_page(page, address))
        small, large = (Opening(*map(median, zip(*each, strict=True))) for each in openings.values())
        ratios.append(large.whole / small.whole)
        print(
            f"{name}: {1000 * small.whole:.0f} ms and {1000 * large.whole:.0f} ms, {ratios[-1]:.2f} times as long; "
            f"in the server {1000 * small.server:.0f} ms and {1000 * large.server:.0f} ms"
        )
    page.add_init_script(WATCH_FOR_FREEZES)
    opened = open_page(page, f"{sites[max(sites)]}trials/0").whole
    assert page.get_by_text("of 1,000").count()
    page.keyboard.press("End")
    page.wait_for_timeout(500)
    freeze = page.evaluate("longest") / 1000
    print(f"a 5 MB conversation: {1000 * opened:.0f} ms to open; the longest pause, if over 50 ms: {freeze:.2f} s")
    return max(ratios[:-1]) <= MOST_TIMES_AS_LONG and freeze <= LONGEST_FREEZE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores for the next run")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        root = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folders = {size: root.absolute() / str(size) for size in (1000, arguments.trials)}
        for size, folder in folders.items():
            if not folder.exists():
                make_store(folder, size)
        options = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"]
        chromium = stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=shutil.which("chromium"), args=options).new_page()
        is_met = measure(page, {size: stack.enter_context(viewer(page, folder)) for size, folder in folders.items()})
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
