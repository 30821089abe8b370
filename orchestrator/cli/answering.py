"""What `compare`, `diff` and `tune` found, for a person. Each function takes what `--json` would print."""

from collections.abc import Mapping
from typing import Any

from orchestrator.analysis.pairs import LEVEL
from orchestrator.reporting.tables import between, p_value
from orchestrator.text.terminal import count, duration, money, percent, say, show_table

Json = Mapping[str, Any]
_EXAMPLES = 10


def _test(test: Json) -> str:
    if test["p_value"] is None:
        return "too few tasks to test"
    return (
        f"{percent(test['difference'])} points, 95% interval {between(test['ci_low'], test['ci_high'])}, "
        f"p {p_value(test['p_value'])}"
    )


def comparison(found: Json) -> None:
    first, second, p = found["first"], found["second"], found["p_value"]
    if p is not None and p < LEVEL:
        say("{} is better than {}.".format(*(first, second)[:: 1 if found["difference"] > 0 else -1]), "bold")
    else:
        say(f"{first} and {second} cannot be told apart.", "bold")
    say(f"Revision {found['revision']}, {count(found['tasks'], 'task')}: {first} scores "
        f"{percent(found['first_score'])} and {second} {percent(found['second_score'])}.")  # fmt: skip
    say(f"Difference, paired by task: {percent(found['difference']) + ' points, ' if p is None else ''}{_test(found)}.")
    say(f"{first} is ahead on {count(found['wins'], 'task')}, and behind on {found['losses']:,}.")
    if found["p_holm"] not in (None, p):
        tier = ", so the leaderboard does not tell them apart" if p < LEVEL <= found["p_holm"] else ""
        say(f"With Holm's correction for all pairs of agents, p is {p_value(found['p_holm'])}{tier}.")
    if smallest := found["detectable_difference"]:
        say(f"The smallest difference that this sweep is likely to detect is {percent(smallest)} points.")
    if found["trials_missing"]:
        say(
            f"Without a score: {count(found['trials_missing'], 'trial')}, which leaves out "
            f"{count(found['tasks_left_out'], 'task')}. With them, the difference lies between "
            f"{percent(found['difference_at_worst'])} and {percent(found['difference_at_best'])}.",
            "yellow",
        )
    if len(found["environments"]) > 1:
        say("\nBy environment:")
        for each in found["environments"]:
            say(f"  {each['environment']}, {count(each['tasks'], 'task')}: {_test(each)}")


def _move(agent: Json, figure: str) -> str:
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


def changes(found: Json, *, every: bool = False) -> None:
    old, new = found["revisions"]
    span = f"Revision {old} -> {new}" if old != new else f"Revision {new}"
    grid = "".join(f" {found[f'trials_{what}']:,} {what}." for what in ("added", "removed") if found[f"trials_{what}"])
    say(f"{span}: {count(len(found['changes']), 'trial')} changed.{grid}", "bold")
    figures = ("score", "rank", "tier")
    if moved := [each for each in found["agents"] if each["changed"] or each["before"] != each["after"]]:
        say()
        rows = [
            [each["environment"], each["agent"], *(_move(each, name) for name in figures), each["rose"], each["fell"]]
            for each in moved
        ]
        show_table(["environment", "agent", *figures, "rose", "fell"], rows, text_columns=2)
    if restated := [agent for agent in found["agents"] if agent["headline"]]:
        say()
    for agent in restated:
        moves = [f"{name} {percent(at['before'])} -> {percent(at['after'])}" for name, at in agent["headline"].items()]
        more = "" if every or len(moves) <= _EXAMPLES else f", and {len(moves) - _EXAMPLES} more"
        say(f"{agent['agent']} on {agent['environment']}: {', '.join(moves if every else moves[:_EXAMPLES])}{more}")
    if found["changes"] or found["conclusions"]:
        say("" if found["conclusions"] else "\nNo conclusion about which agent is better has changed.")
    for change in found["conclusions"]:
        say(_conclusion(change), None if change["change"] == "new" else "yellow")
    lines = []
    flipped = found["changes"]
    stride = 1 if every else max(len(flipped) / _EXAMPLES, 1)
    for trial in (flipped[int(index * stride)] for index in range(round(len(flipped) / stride))):
        lines.append(f"\n{trial['agent']} on {trial['environment']}, task {trial['task']}, repeat {trial['repeat']}")
        lines += [f"  was  {_verdict(trial['before'])}", f"  now  {_verdict(trial['after'])}"]
    if stride > 1:
        lines.append(f"\nAnd {len(flipped) - _EXAMPLES:,} more. `benchgrid diff --all` lists each.")
    if lines:
        say("\n".join(lines))


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:g}"


def _options(curve: Json, extra: str, figure: str) -> None:
    rows = [
        [
            _amount(option["value"]) + " (now)" * (option["value"] == curve["value"]),
            option["bottleneck"]["what"],
            duration(option["seconds"]),
            money(option["cost_usd"]),
            percent(option[figure]),
        ]
        for option in curve["options"]
    ]
    show_table(["value", "bottleneck", "time", "cost", extra], rows, text_columns=2)


def advice(found: Json) -> None:
    limit = found["bottleneck"]
    say(f"{found['experiment']}: all {count(found['trials'], 'trial')} from nothing would take "
        f"{duration(found['seconds'])}. Cost: {money(found['cost_usd'])}.", "bold")  # fmt: skip
    busy = f", {limit['utilisation']:.0%} busy ({limit['setting']})" if limit["setting"] else ""
    say(f"The bottleneck is {limit['what']}{busy}.")
    for curve in sorted(found["settings"], key=lambda curve: curve["setting"] != limit["setting"]):
        if curve["setting"].startswith("agents.") and curve["enough"] <= curve["value"]:
            continue
        say(f"\n{curve['setting']}: beyond {_amount(curve['enough'])}, more {curve['what']} stop helping", "bold")
        _options(curve, "% busy", "utilisation")
        if curve["setting"] == "limits.workers":
            say("Each worker is taken to have a core to itself.")
    enough = found["repeats"]["enough"]
    say(f"\nrepeats: beyond {enough}, more stop sharpening the comparison" if enough else "\nrepeats", "bold")
    _options(found["repeats"], "detectable difference", "detectable_difference")
    if best := found["deadline"]:
        allowed, taken = duration(best["deadline_seconds"]), duration(best["seconds"])
        if best["met"]:
            say(f"\nThe cheapest setting that meets {allowed} takes {taken}. Cost: {money(best['cost_usd'])}.", "bold")
        else:
            say(f"\nNo setting meets {allowed}, because of {best['bottleneck']['what']}. This takes {taken}.", "yellow")
        for setting, value in best["settings"].items():
            say(f"  {setting}: {value:.12g}")
