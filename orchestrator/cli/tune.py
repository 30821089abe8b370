"""`benchgrid tune`: names the bottleneck, and forecasts the sweep with other settings."""

from collections.abc import Sequence
from typing import Annotated

import typer

from orchestrator.api import BadInput
from orchestrator.cli.arguments import AsJson, Experiment, Overrides, seconds
from orchestrator.cli.output import Json, print_json
from orchestrator.text.terminal import count, duration, money, percent, say, show_table


def tune(
    experiment: Experiment,
    overrides: Overrides = None,
    deadline: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 8h, 90m or 1h30m.")] = None,
    price: Annotated[
        list[str] | None, typer.Option(metavar="NAME=USD", help="An hour of a licence's seat, or of one of `workers`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    from orchestrator import commands

    allowed = None if deadline is None else seconds(deadline)
    found = commands.tune(experiment, *overrides or (), deadline=allowed, prices=_prices(price or ()))
    if as_json:
        print_json(found)
    else:
        _print_advice(found)


def _prices(words: Sequence[str]) -> dict[str, float]:
    """Reads the NAME=USD words of `--price`."""
    found = {}
    for word in words:
        name, _, amount = word.partition("=")
        try:
            found[name.strip()] = float(amount)
        except ValueError:
            raise BadInput(f"--price: expected a name and USD an hour, such as MATLAB=1.5, not {word!r}") from None
    return found


def _print_advice(found: Json) -> None:
    limit = found["bottleneck"]
    say(f"{found['experiment']}: all {count(found['trials'], 'trial')} from nothing would take "
        f"{duration(found['seconds'])}. Cost: {money(found['cost_usd'])}.", "bold")  # fmt: skip
    busy = f", {limit['utilisation']:.0%} busy ({limit['setting']})" if limit["setting"] else ""
    say(f"The bottleneck is {limit['what']}{busy}.")
    for curve in sorted(found["settings"], key=lambda curve: curve["setting"] != limit["setting"]):
        if curve["setting"].startswith("agents.") and curve["enough"] <= curve["value"]:
            continue
        say(f"\n{curve['setting']}: beyond {_amount(curve['enough'])}, more {curve['what']} stop helping", "bold")
        _print_options(curve, "% busy", "utilisation")
        if curve["setting"] == "limits.workers":
            say("Each worker is taken to have a core to itself.")
    enough = found["repeats"]["enough"]
    say(f"\nrepeats: beyond {enough}, more stop sharpening the comparison" if enough else "\nrepeats", "bold")
    _print_options(found["repeats"], "detectable difference", "detectable_difference")
    if best := found["deadline"]:
        allowed, taken = duration(best["deadline_seconds"]), duration(best["seconds"])
        if best["met"]:
            say(f"\nThe cheapest setting that meets {allowed} takes {taken}. Cost: {money(best['cost_usd'])}.", "bold")
        else:
            say(f"\nNo setting meets {allowed}, because of {best['bottleneck']['what']}. This takes {taken}.", "yellow")
        for setting, value in best["settings"].items():
            say(f"  {setting}: {value:.12g}")


def _print_options(curve: Json, last_heading: str, last_field: str) -> None:
    """Prints a row for each value of one setting, with its bottleneck, time and cost.

    A last column, headed `last_heading`, shows each option's `last_field` as a percentage.
    """
    rows = [
        [
            _amount(option["value"]) + (" (now)" if option["value"] == curve["value"] else ""),
            option["bottleneck"]["what"],
            duration(option["seconds"]),
            money(option["cost_usd"]),
            percent(option[last_field]),
        ]
        for option in curve["options"]
    ]
    show_table(["value", "bottleneck", "time", "cost", last_heading], rows, text_columns=2)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:g}"
