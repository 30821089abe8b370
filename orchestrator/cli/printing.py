"""The commands' results, for a person. Each function takes what `--json` would print."""

import itertools
import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.api import AGENT
from orchestrator.reporting import tables
from orchestrator.text.terminal import count, duration, money, percent, say, show_table

Json = Mapping[str, Any]
_EXAMPLES = 10
_OWN_TABLES = 2


def _reasons(plan: Json) -> list[str]:
    totals: Counter[tuple[str, str]] = Counter()
    for redo in plan["work"]:
        totals[redo["step"], redo["why"]] += redo["trials"]
    return [f"  {step} {count(trials, 'trial')}: {why}" for (step, why), trials in totals.most_common()]


def _skipped(plan: Json) -> list[str]:
    groups = defaultdict(list)
    for item in plan["skipped"]:
        groups[item["environment"], item["reason"]].append(item["id"])
    lines = [
        f"{environment}: {count(len(ids), 'item')} left out ({', '.join(ids[:3])}{', ...' * (len(ids) > 3)}): {reason}"
        for (environment, reason), ids in groups.items()
    ]
    if len(lines) > _EXAMPLES:
        lines[_EXAMPLES:] = [f"{len(plan['skipped']):,} items are left out in all; `plan --json` lists each."]
    return lines


def _totals(plan: Json, agents: bool = True) -> str:
    to_verify, to_generate = plan["to_verify"], plan["to_generate"]
    if not agents:
        free = sum(cell["to_generate"] for cell in plan["cells"] if cell["replies_are_free"])
        to_verify, to_generate = to_verify + free, to_generate - free
    return (
        f"{plan['experiment']}: {count(plan['trials'], 'trial')}; {plan['reused']:,} reused, {to_verify:,} "
        f"only to verify, {to_generate:,} {'to run' if agents else 'without a reply, which only `run` gets'}"
    )


def _budget(budget: Json | None) -> None:
    if not budget:
        return
    lost = f", and up to {money(budget['assumed_usd'])} in calls that left no record" if budget["assumed_usd"] else ""
    say(f"Budget: {money(budget['limit_usd'])}. Spent over all runs: {money(budget['spent_usd'])}{lost}.")
    if budget["next_needs_usd"]:
        say(
            f"Stopped by the budget: the next trials may cost up to {money(budget['next_needs_usd'])}. To go on, raise "
            "limits.budget_usd. (max_tokens and max_cost_usd set the most that a trial may cost.)",
            "yellow",
        )


def opening(plan: Json, *, agents: bool = True) -> None:
    say(_totals(plan, agents), "bold", stderr=True)
    for line in _reasons(plan)[:_EXAMPLES]:
        say(line, stderr=True)
    for line in [*_skipped(plan), *plan["warnings"]]:
        say(line, "yellow", stderr=True)


def plan(plan: Json) -> None:
    say(_totals(plan) + "\n", "bold")
    counts = ("trials", "reused", "to_verify", "to_generate")
    show_table(
        ["environment", "agent", "trials", "reused", "to verify", "to run", "est. cost"],
        [
            [cell["environment"], cell["agent"], *(f"{cell[name]:,}" for name in counts), money(cell["cost_usd"])]
            for cell in plan["cells"]
        ],
        text_columns=2,
    )
    say("\nWhy:" if plan["work"] else "\nNothing to do.")
    for redo in plan["work"]:
        paid = money(redo["paid_before_usd"])
        again = f" ({redo['paid_before']:,} paid for before, cost {paid})" if redo["paid_before"] else ""
        what = f"{redo['step']} {count(redo['trials'], 'trial')}"
        say(f"  {redo['agent']} on {redo['environment']}: {what}: {redo['why']}{again}")
    if plan["work"]:
        cost, seconds = plan["estimated_cost_usd"], plan["estimated_seconds"]
        say(f"\nEstimated cost: {money(cost)}. Estimated time: {duration(seconds)}.")
        if plan["no_estimate"]:
            say(plan["no_estimate"])
    _budget(plan["budget"])
    for line in [*_skipped(plan), *plan["warnings"], *plan["problems"]]:
        say(line, "yellow")


def _leaderboard(environment: str, cells: Sequence[Json], patterns: Mapping[str, str]) -> None:
    left_out = f" ({count(skipped, 'item')} of the data left out)" if (skipped := cells[0]["skipped_items"]) else ""
    say(f"\n{environment}{left_out}", "bold")
    show_table(
        ["agent", "score", "95% interval", "tier", "done", "failed", "errors", "cost"],
        [
            [
                cell["agent"],
                percent(cell["score"]),
                tables.between(cell["ci_low"], cell["ci_high"]) or "-",
                cell["tier"] or "-",
                f"{cell['scored'] + cell['failed']:,}/{cell['trials']:,}",
                f"{cell['failed']:,}",
                f"{cell['error']:,}",
                money(tables.whole_cost(cell)) if cell["pending"] < cell["trials"] or cell["cost_usd"] else "-",
            ]
            for cell in cells
        ],
    )
    if note := tables.resolution(cells):
        say(note)
    own = list(tables.own(cells, patterns, {}))
    for table in (*tables.repeated(cells), *own[:_OWN_TABLES]):
        say(f"\n{table.title}")
        show_table(table.columns, ([cell.text for cell in row] for row in table.rows))
    if own[_OWN_TABLES:]:
        say(f"\n`benchgrid report` has {count(len(own) - _OWN_TABLES, 'more table')}.")
    for cell in cells:
        if cell["coverage"] < 1:
            say(
                f"{cell['agent']}: {percent(cell['coverage'])}% of trials have a score; with the rest, the score lies "
                f"between {percent(cell['score_if_missing_are_0'])} and {percent(cell['score_if_missing_are_1'])}.",
                "yellow",
            )
        if "none" in (settings.get("sandbox") for settings in cell["settings"].values()):
            say(f"{cell['agent']} or its work ran without a sandbox, so it could have read the truths.", "yellow")
        if cell["verifier_cost_usd"]:
            say(f"{cell['agent']}: its cost includes {money(cell['verifier_cost_usd'])} for judging.")
        for note in tables.notes_on_cost(cell):
            say(note, "yellow" if cell["lost_attempts"] else None)
        if "headline_error" in cell:
            say(f"{cell['agent']}: the environment's own figures failed: {cell['headline_error']}", "yellow")


def results(summary: Json, table: pa.Table) -> None:
    for environment, cells in itertools.groupby(summary["cells"], lambda cell: cell["environment"]):
        _leaderboard(environment, tables.ranked(list(cells)), summary["environments"][environment]["tables"])
    for cell in summary["cells"]:
        if cell["failed"] and not cell["scored"]:
            mine = (pc.field("agent") == cell["agent"]) & (pc.field("environment") == cell["environment"])
            reasons = Counter(table.filter(mine & (pc.field("status") == "failed"))["reason"].to_pylist())
            commonest = reasons.most_common(1)[0][0][:200]
            say(f"{cell['agent']} on {cell['environment']} only failed, mostly with: {commonest}")
    errors = table.filter(pc.equal(table["status"], "error")).select(["agent", "stage", "reason", "task"]).to_pylist()
    groups = defaultdict(list)
    for error in errors:
        groups[error["agent"], error["stage"], error["reason"][:200]].append(error["task"])
    if groups:
        say("\nErrors, which have no score and are tried again by the next run:", "bold")
    for (agent, stage, reason), tasks in sorted(groups.items(), key=lambda group: -len(group[1]))[:_EXAMPLES]:
        say(f"  {agent}, {stage}, {count(len(tasks), 'trial')} such as {tasks[0]}: {reason}")

    spend = money(summary["new_spend_usd"]) + ("" if summary["new_spend_is_known"] else ", plus runs of unknown cost")
    say(f"\nRevision {summary['revision']} is {summary['state']}. New spend: {spend}. "
        f"Reused: {count(summary['reused_trials'], 'trial')}.")  # fmt: skip
    _budget(summary["budget"])
    say(f"Trials: {_near(summary['trials_path'])}")
    if uri := summary["mlflow_uri"]:
        path = uri.removeprefix("sqlite:///")
        say(f"MLflow: {uri if path == uri else f'{_near(path)}, which `benchgrid ui` opens'}")


def _near(path: str) -> str:
    return min(path, os.path.relpath(path), key=len)


def _short(value: object) -> str:
    text = str(value)
    return text if isinstance(value, str) or len(text) <= 400 else f"{text[:400]}... (--json has all of it)"


def _section(title: str, text: str) -> None:
    if text:
        say(f"\n{title}", "bold")
        say(text.rstrip())


def stories(trials: Sequence[Json]) -> None:
    for index, trial in enumerate(trials):
        if not index or trial["environment"] != trials[index - 1]["environment"]:
            say(f"{trial['agent']} on {trial['environment']}, task {trial['task']}", "bold")
            _section("Prompt", trial["prompt"])
            _section("Files given", "\n".join(trial["files"]))
            _section(
                "Hidden from the agent",
                "\n".join(f"{name}: {_short(value)}" for name, value in trial["hidden"].items()),
            )
        score = "" if trial["score"] is None else f", score {trial['score']:g}"
        stage = f" at {trial['stage']}" if trial["stage"] else ""
        say(f"\n=== Repeat {trial['repeat']}: {trial['status']}{stage}{score} ===", "bold")
        say("; ".join(filter(None, [trial["reason"], *(f"{k} {v:g}" for k, v in trial["metrics"].items())])))
        say(f"{trial['input_tokens']:,} tokens in, {trial['output_tokens']:,} out, cost {money(trial['cost_usd'])}, "
            f"{duration(trial['seconds'])}, {count(trial['attempts'], 'attempt')}")  # fmt: skip
        for step in trial["steps"]:
            name = step["step"]
            _section(f"Error in {name}", step["reason"] if step["status"] == "error" else "")
            _section("Reply" if name == AGENT else f"Output of {name}", step["text"])
            _section(f"Data of {name}", "" if step["data"] is None else json.dumps(step["data"], ensure_ascii=False))
            _section(f"Files of {name}", "\n".join(f"{file}: {_near(path)}" for file, path in step["files"].items()))
            _section(f"Transcript of {name}", step["transcript"])


def findings(found: Sequence[Json]) -> None:
    width = max(len(finding["subject"]) for finding in found)
    for finding in found:
        mark, style = ("ok     ", None) if finding["ok"] else ("MISSING", "red")
        say(f"{mark} {finding['subject']:{width}}  {finding['detail']}", style)
