"""Reads labels. A label is the left side of `H(s) = ...`, which says what quantity a formula gives."""

import re
from dataclasses import dataclass
from functools import lru_cache

from actors.symbolic.parsing.names import FUNCTIONS, spell
from actors.symbolic.parsing.notation import with_plain_names

_RELATION = re.compile(r"(:?==?|≈|≃|≅|≡|≜|＝|\\(?:approx|simeq|cong|equiv|triangleq|coloneqq)(?![A-Za-z]))")
_RELATION_COMMAND = re.compile(r"\\(?:[aset]|co)")
_RELATION_SIGN = re.compile("[≈≃≅≡≜＝]")
_APPROXIMATE = frozenset({"≈", "≃", "≅", r"\approx", r"\simeq", r"\cong"})
_SPACING = re.compile(r"\\(?:left|right|big|Big|displaystyle|quad|boldsymbol|hat|tilde)(?![A-Za-z])|[&~]")
_CORNER = re.compile(r"[-−]3(?=.{0,12}dB).{0,12}dB")
_FRACTION = re.compile(r"\s*\\[dtc]?frac\s*\{(.*)\}\s*\{(.*)\}\s*(\(s\))?\s*")
_QUANTITY = r"([A-Za-z][A-Za-z0-9']*)(?:[(\[]([^()]{1,12})[)\]])?"
_LABEL = re.compile(rf"{_QUANTITY}(?:/{_QUANTITY})?")
_GENERAL = frozenset({"s", "t", "z", "n", "x", "jomega", "j*omega", "jw", "omega"})
_TRANSFER = re.compile(r"H\w*|[GTF]|TF|A[vVi]|[Gg]ain|(?:[Tt]ransfer)?[Ff]unction|[Aa]nswer|[Rr]esult")
_INDEXED = re.compile(r"([a-z]+?)(?:n|node)?([0-9]+)")
_DECORATIONS = re.compile(r"[_^](?:\{(?:[^{}]|\{[^{}]*\})*+\}|\\?\w+|\*)|\([^()]*\)\s*$|[{}']|\\[,; ]")
_EQUALS_IN_A_NAME = re.compile(r"(_\{[^{}=]{1,12})=(?=[^{}=]{1,12}\})|(?<=[\w}])(\()[^()=]{1,9}= ?(?=[^()=]{1,9}\) ?=)")
"""The equals sign in `P_{n=2}`, or in `B(z = 0) = ...`."""
_DERIVATIVE = re.compile(
    r"[( ]*\\d?frac\{(?:\\partial|d) ?[\w\\{}^ ]+\}\{(?:\\partial|d) ?[\w\\{}^ ]+\}[) ]*(?:_\S+ *)?"
)
_UNKNOWNS = frozenset("xyzabc")
_GREEK_START = re.compile("phi|psi|rho|zeta|iota")
_DIRECTIONS = {"in": "in", "i": "in", "out": "out", "o": "out"}
_FAMILIES = {"v": "voltage", "i": "current", "r": "impedance", "z": "impedance", "p": "power"}


@dataclass(frozen=True)
class Label:
    """The name of a quantity, with its argument if it has one: `H` and `s` in `H(s)`."""

    name: str
    argument: str | None
    per: str | None
    """The denominator of a ratio such as Vout/Vin."""

    @property
    def particular(self) -> bool:
        """Whether the label is a value at one point, like H(0)."""
        return self.argument is not None and self.argument not in _GENERAL

    @property
    def transfer(self) -> bool:
        """Whether the label names a transfer function, a gain, or simply "the answer"."""
        if self.per is not None:
            return self.name[0] in "VvIiYCU" and self.per[0] in "VvIiXRU" and (self.name[0], self.per[0]) != ("C", "R")
        return bool(_TRANSFER.fullmatch(self.name))

    def conflicts(self, other: "Label") -> bool:
        """Whether the labels plainly name different quantities, as V1 and V2 do, or Vout and Iout.

        Mere differences of habit, like H and G or Vn3 and V3, do not count. Labels may neither conflict nor match.
        """
        if self.per and other.per:
            return self.name.lower() == other.per.lower() or Label(self.name, None, None).conflicts(
                Label(other.name, None, None)
            )
        if self.per or other.per:
            ratio, single = (self, other) if self.per else (other, self)
            return single.name in (ratio.name, ratio.per)
        mine, theirs = self.name.lower(), other.name.lower()
        if mine == theirs or self.transfer or other.transfer:
            return False
        indexed, other_indexed = _INDEXED.fullmatch(mine), _INDEXED.fullmatch(theirs)
        if indexed and other_indexed and indexed[1] == other_indexed[1]:
            return indexed[2] != other_indexed[2]
        if _GREEK_START.match(mine) or _GREEK_START.match(theirs):
            # The p of phi is not that of a power, nor the r of rho that of a resistance.
            return False
        for kinds, first, second in ((_FAMILIES, mine[0], theirs[0]), (_DIRECTIONS, mine[1:], theirs[1:])):
            if first in kinds and second in kinds and kinds[first] != kinds[second] and max(len(mine), len(theirs)) < 6:
                return True
        return {self.name, other.name} <= _UNKNOWNS and not (self.argument or other.argument)

    def matches(self, other: "Label") -> bool:
        """Whether the labels name the same quantity. Arguments are ignored, so H(s) matches H(0).

        Two labels of transfer functions match unless they conflict. Others need the same denominator and the same name,
        apart from letter case and spellings such as Vn3 for V3.
        """
        if self.transfer and other.transfer:
            return not self.conflicts(other)
        return self._key() == other._key()

    def _key(self) -> tuple[str, str | None]:
        return _INDEXED.sub(r"\1\2", self.name.lower()), self.per


def _is_plain(formula: str) -> bool:
    """Whether the formula has no Unicode or LaTeX sign that may stand for `=` or `≈`."""
    return (formula.isascii() or not _RELATION_SIGN.search(formula)) and not _RELATION_COMMAND.search(formula)


def sides(formula: str) -> tuple[list[str], int]:
    """Splits a formula at each `=` or `≈`, and gives the pieces and how many of them come before the first `≈`.

    With no `≈`, that number counts them all.
    """
    if formula.count("=") > 1:
        formula = _EQUALS_IN_A_NAME.sub(r"\1\2", formula)
    if ":" not in formula and "==" not in formula and _is_plain(formula):
        members = formula.split("=")
        return members, len(members)
    parts = _RELATION.split(formula)
    exact = next((index for index, sign in enumerate(parts[1::2], 1) if sign in _APPROXIMATE), len(parts) // 2 + 1)
    return parts[::2], exact


def head(formula: str) -> Label | None:
    """The label on the left of a formula's first equals sign, if there is one."""
    members, _ = sides(formula)
    return label(members[0]) if len(members) > 1 else None


def is_decorated_name(text: str) -> bool:
    """Whether a text names one quantity in a way that `label` does not read, as `T_{1/2}` or `B(r, z)` does."""
    if len(text) > 200:
        return False
    text = _SPACING.sub("", text)
    bare = _DECORATIONS.sub(" ", text).strip(" |")
    return bool(_DERIVATIVE.fullmatch(text) or re.fullmatch(r"(?:(?!\\d?frac|\\sqrt)\\?[^\W\d]++[ |]*+){1,6}", bare))


def label(text: str) -> Label | None:
    """The text as a label, or None if it is something else."""
    return short_label(text) if len(text) < 120 else None


@lru_cache(maxsize=1024)
def short_label(text: str) -> Label | None:
    text = _CORNER.sub("3dB", with_plain_names(_SPACING.sub("", text)))
    if fraction := _FRACTION.fullmatch(text):
        text = f"{fraction[1]}/{fraction[2]}{fraction[3] or ''}"
    match = _LABEL.fullmatch(spell(text))
    if not match or match[1].startswith(("frac", "sqrt")) or re.search(r"[0-9][A-Z]", match[1]):
        return None
    if match[2] and (match[1] in FUNCTIONS or match[1] in ("u", "delta") or re.search(r"\w[-+]\w", match[2])):
        return None
    return Label(match[1], match[2] or match[4], match[3])
