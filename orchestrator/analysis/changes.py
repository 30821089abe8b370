"""What differs between two tables of an experiment's trials."""

from typing import Any

import pyarrow as pa

_PLACE = ("environment", "agent", "task", "repeat")
_VERDICT = ("status", "score", "reason")


def changed_trials(before: pa.Table, after: pa.Table) -> list[dict[str, Any]]:
    """The trials that both tables hold, and whose status or score differs."""

    def verdicts(table: pa.Table) -> dict[tuple[Any, ...], tuple[Any, ...]]:
        places, found = (zip(*table.select(names).to_pydict().values(), strict=True) for names in (_PLACE, _VERDICT))
        return dict(zip(places, found, strict=True))

    old = verdicts(before)
    return [
        dict(zip(_PLACE, place, strict=True))
        | {"before": dict(zip(_VERDICT, old[place], strict=True)), "after": dict(zip(_VERDICT, new, strict=True))}
        for place, new in verdicts(after).items()
        if place in old and old[place][:2] != new[:2]
    ]
