"""What the checker says about one pair."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["auto", "exact", "numeric", "sympy"]


@dataclass(frozen=True)
class Verdict:
    """Whether an answer equals its reference, and how that was decided."""

    verdict: Literal["equivalent", "different", "unparseable", "undecided"]
    method: str
    """What settled it: `exact`, `numeric` or `sympy`, or `parser` when reading the two texts was enough."""
    reason: str
    extracted: str = ""
    """The final answer, as found in the reply. Empty if none was found, or if the reference cannot be read."""
    only: frozenset[str] = frozenset()
    """For `different`: `sign`, `rounding` or both, if forgiving those would make the answer right. Otherwise empty."""
