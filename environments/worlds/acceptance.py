"""Decides whether an observed value meets its criterion's rule."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def shown(value: Any) -> str:
    """A value as JSON, shortened for a message."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 120 else f"{text[:117]}..."


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def same(one: Any, other: Any) -> bool:
    """Whether two observed values are equal, comparing lists and dicts entry by entry.

    Numbers that are not both whole may differ by one part in a million, since games keep them in single precision.
    Unlike in Python, true is not 1, and an empty list equals an empty dict.
    """
    if _is_number(one) and _is_number(other):
        return bool(one == other) or (not (one % 1 == other % 1 == 0) and math.isclose(one, other, rel_tol=1e-6))
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    # Lua has one kind of empty table.
    return (one in ([], {}) and other in ([], {})) or (type(one) is type(other) and bool(one == other))


def extracted(value: Any, pattern: str | None) -> Any:
    """The text that the pattern's group matches in `value`, parsed as JSON if it can be.

    None if the pattern does not match, or the value is not text. With no pattern, the value itself.
    """
    if pattern is None:
        return value
    found = re.search(pattern, value) if isinstance(value, str) else None
    with contextlib.suppress(ValueError, TypeError):
        return json.loads(found[1]) if found else None
    return found[1] if found else None


def _happened(value: Any) -> bool:
    return value not in (None, False, 0, "", [], {})


def _violations(value: Any, rule: Mapping[str, Any]) -> Iterator[str]:
    """A message for each part of the rule that the value breaks."""
    number = value if _is_number(value) else math.nan
    if "equals" in rule and not same(value, rule["equals"]):
        yield f"expected {shown(rule['equals'])}"
    if "probability" in rule and not same(number, rule["probability"]):
        yield f"expected {rule['probability']:g}"
    if "min" in rule and not (number >= rule["min"] or same(number, rule["min"])):
        yield f"expected at least {rule['min']:g}"
    if "max" in rule and not (number <= rule["max"] or same(number, rule["max"])):
        yield f"expected at most {rule['max']:g}"
    if "near" in rule and not abs(number - rule["near"]) <= rule.get("within", 1e-6) * (1 + 1e-9):
        yield f"expected {rule['near']:g} ± {rule.get('within', 1e-6):g}"
    if "contains" in rule:
        part = rule["contains"]
        listed = isinstance(value, list) and any(same(entry, part) for entry in value)
        if not (listed or (isinstance(value, str) and str(part) in value)):
            yield f"expected it to contain {shown(part)}"


def _repeated(values: Sequence[Any], rule: Mapping[str, Any], sampled: bool, false_failure: float) -> Iterator[str]:
    """A message for each way in which the values of repeated trials break the rule's `probability` or `outcomes`.

    If `sampled`, the trials were left to chance, and a right mod fails the test of probability with a chance of at most
    `false_failure`. Otherwise they went through evenly spaced draws, and the count must be less than one off.
    """
    from scipy.special import bdtr, bdtrc

    count, trials = sum(map(_happened, values)), len(values)
    if (chance := rule.get("probability")) is not None:
        if sampled:
            # Each tail gets half of the rate, so a right mod fails at most that often, whatever the chance is.
            below, above = bdtr(count, trials, chance), bdtrc(count - 1, trials, chance) if count else 1
            wrong = min(below, above) < false_failure / 2
        else:
            wrong = abs(count - chance * trials) >= 1 - 1e-9
        if wrong:
            yield f"it happened in {count} of {trials} trials, expected a chance of {chance:g}"
    if wanted := rule.get("outcomes"):
        seen = list({json.dumps(value): value for value in values}.values())
        if strange := [value for value in seen if not any(same(value, each) for each in wanted)]:
            yield f"it gave {shown(strange[0])}, expected only {shown(wanted)}"
        # A sample may miss a rare outcome by chance, and an enumeration may not.
        elif not sampled and len(seen) < len(wanted):
            yield f"it gave only {shown(seen)}, expected all of {shown(wanted)}"


def objection(seen: Mapping[str, Any], criterion: Mapping[str, Any], false_failure: float) -> str | None:
    """Why the observation `seen` fails the criterion, or None if it passes.

    `false_failure` is the greatest chance with which a sampled test may fail a right mod.
    """
    if "problem" in seen:
        return str(seen["problem"])
    test, rule = (criterion.get("random") or {}).get("test", "parameter"), criterion.get("accept")
    if test == "parameter":
        value = extracted(seen["value"], criterion.get("extract"))
        violation = next(_violations(value, rule or {}), None)
        return violation and f"got {shown(value)}, {violation}"
    values = [extracted(value, criterion.get("extract")) for value in seen["value"]]
    if test != "boundary":
        return next(_repeated(values, rule or {}, test == "sample", false_failure), None)
    if list(map(_happened, values)) == [True, False]:
        return None
    return f"it must happen for a draw just below {criterion['random']['threshold']:g}, and not for one just above"
