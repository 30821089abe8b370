"""`benchgrid gc`: merges a store's segments, and removes what no revision uses."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.arguments import AsJson, Overrides
from orchestrator.cli.output import print_json
from orchestrator.text.terminal import count, money, say


def gc(
    experiment: Annotated[Path | None, typer.Argument(metavar="[EXP]", help="Collect this one's store.")] = None,
    overrides: Overrides = None,
    store: Annotated[str | None, typer.Option(help="The store, if not EXP's or ./results.")] = None,
    forget: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Drop this experiment first.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove paid work that nothing uses, unasked.")] = False,
    as_json: AsJson = False,
) -> None:
    from orchestrator.experiment import load
    from orchestrator.store.bucket import locate
    from orchestrator.store.collecting import CollectionCounts, collect
    from orchestrator.store.files import reported

    def approve(counts: CollectionCounts) -> bool:
        if not yes:
            known = f", {money(counts.paid_usd)} as far as is known" if counts.paid_usd else ""
            say(
                f"This removes {count(counts.paid_steps_removed, 'step')} that may have cost money{known}.", stderr=True
            )
        return yes or (sys.stdin.isatty() and typer.confirm("Remove them?", err=True))

    root = load(experiment, overrides or []).store if experiment and not store else locate(store or "results")
    with reported():
        done = collect(root, forget or [], approve, dry_run=dry_run)
    if as_json:
        return print_json(done)
    say(
        f"{'Would remove' if dry_run else 'Removed'} {count(done['steps_removed'], 'step')} and "
        f"{count(done['files_removed'], 'file')} ({done['bytes_freed'] / 2**20:,.1f} MiB), and "
        f"{'merge' if dry_run else 'merged'} {count(done['segments_merged'], 'segment')}. "
        f"Kept: {count(done['steps_kept'], 'step')} for {', '.join(done['experiments']) or 'no experiment'}."
    )
    if done["segments_damaged"]:
        say(f"Left as found: {count(done['segments_damaged'], 'torn or damaged segment')}.")
