"""`benchgrid diff`: says what changed between two revisions."""

import re
from collections.abc import Sequence
from typing import Annotated

import typer

from orchestrator.api import BadInput
from orchestrator.cli.arguments import AsJson, Experiment
from orchestrator.cli.output import MOST_EXAMPLES, Json, print_json
from orchestrator.reporting.tables import p_value
from orchestrator.text.terminal import count, percent, say, show_table


def diff(
    experiment: Experiment,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[OLD [NEW]] [KEY=VALUE]...")] = None,
    every: Annotated[bool, typer.Option("--all", help="List every trial that changed.")] = False,
    as_json: AsJson = False,
) -> None:
    from orchestrator import commands

    old, new = _revisions([word for word in arguments or () if "=" not in word])
    found = commands.diff(experiment, *(word for word in arguments or () if "=" in word), old=old, new=new)
    if as_json:
        print_json(found)
    else:
        print_changes(found, every=every)


def _revisions(words: Sequence[str]) -> tuple[int | None, int | None]:
    """The old and the new revision's numbers, with None for each that is not given."""
    if len(words) > 2 or not all(re.fullmatch(r"\d{1,9}", word) for word in words):
        raise BadInput(f"diff: expected at most two revision numbers, such as 1 2, not {' '.join(words)!r}")
    numbers = [*map(int, words), None, None]
    return numbers[0], numbers[1]


def print_changes(found: Json, *, every: bool = False) -> None:
    """Prints a result of `analysis.changes.diff`: the agents, figures, conclusions and trials that changed.

    Only a sample of the figures and the trials is shown, unless `every` is set.
    """
    old, new = found["revisions"]
    span = f"Revision {old} -> {new}" if old != new else f"Revision {new}"
    grid = "".join(f" {found[f'trials_{what}']:,} {what}." for what in ("added", "removed") if found[f"trials_{what}"])
    say(f"{span}: {count(len(found['changes']), 'trial')} changed.{grid}", "bold")
    _print_moved_agents(found["agents"])
    _print_headline_changes(found["agents"], every=every)
    if found["changes"] or found["conclusions"]:
        say("" if found["conclusions"] else "\nNo conclusion about which agent is better has changed.")
    for change in found["conclusions"]:
        say(_conclusion(change), None if change["change"] == "new" else "yellow")
    _print_changed_trials(found["changes"], every=every)


def _print_moved_agents(agents: Sequence[Json]) -> None:
    figures = ("score", "rank", "tier")
    if moved := [each for each in agents if each["changed"] or each["before"] != each["after"]]:
        say()
        rows = [
            [each["environment"], each["agent"], *(_move(each, name) for name in figures), each["rose"], each["fell"]]
            for each in moved
        ]
        show_table(["environment", "agent", *figures, "rose", "fell"], rows, text_columns=2)


def _print_headline_changes(agents: Sequence[Json], *, every: bool) -> None:
    if restated := [agent for agent in agents if agent["headline"]]:
        say()
    for agent in restated:
        moves = [f"{name} {percent(at['before'])} -> {percent(at['after'])}" for name, at in agent["headline"].items()]
        more = "" if every or len(moves) <= MOST_EXAMPLES else f", and {len(moves) - MOST_EXAMPLES} more"
        say(f"{agent['agent']} on {agent['environment']}: {', '.join(moves if every else moves[:MOST_EXAMPLES])}{more}")


def _print_changed_trials(trials: Sequence[Json], *, every: bool) -> None:
    """Prints each trial's verdict before and after: for all with `every`, or else for an evenly spaced sample."""
    lines = []
    stride = 1 if every else max(len(trials) / MOST_EXAMPLES, 1)
    for trial in (trials[int(index * stride)] for index in range(round(len(trials) / stride))):
        lines.append(f"\n{trial['agent']} on {trial['environment']}, task {trial['task']}, repeat {trial['repeat']}")
        lines += [f"  was  {_verdict(trial['before'])}", f"  now  {_verdict(trial['after'])}"]
    if stride > 1:
        lines.append(f"\nAnd {len(trials) - MOST_EXAMPLES:,} more. `benchgrid diff --all` lists each.")
    if lines:
        say("\n".join(lines))


def _move(agent: Json, figure: str) -> str:
    """One of an agent's figures, as `old -> new` if it changed."""
    old, new = (side and side[figure] for side in (agent["before"], agent["after"]))
    old, new = (percent(value) if figure == "score" else str(value or "-") for value in (old, new))
    return new if old == new else f"{old} -> {new}"


def _verdict(trial: Json) -> str:
    stage = f" at {trial['stage']}" if trial["stage"] and trial["status"] != "pending" else ""
    verdict = f"scored {trial['score']:g}" if trial["status"] == "scored" else f"{trial['status']}{stage}"
    return f"{verdict}: {' '.join(trial['reason'].split())[:300]}" if trial["reason"] else verdict


def _conclusion(change: Json) -> str:
    better, worse = change["better"], change["worse"]
    claim = {
        "lost": f"No longer holds: {better} is better than {worse}",
        "reversed": f"Reversed: {worse} is now better than {better}",
        "new": f"New: {better} is better than {worse}",
    }[change["change"]]
    tests = (
        f"{percent(test['difference'])} points (Holm's p {p_value(test['p_holm'])})"
        for test in (change["before"], change["after"])
    )
    return f"{claim} on {change['environment']}. The difference was {' and is '.join(tests)}."
