"""Splits a run of letters such as `sR_1C_1` into names, and spells each name one way."""

import re
import unicodedata
from itertools import pairwise

GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        re.findall(
            r"\w+",
            """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi
            chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega""",
        ),
        strict=True,
    )
)
GREEK_NAMES = frozenset(GREEK.values()) | {"hbar"}
"""The symbols that are written as words: the Greek letters, and the reduced Planck constant."""

_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
FUNCTIONS = {
    **{name: name for name in (*_CIRCULAR, "cot", "sec", "csc", "coth", "exp", "sqrt", "log", "log10", "log2", "abs")},
    **{prefix + name: "a" + name for name in _CIRCULAR for prefix in ("a", "arc")},
    **{"ln": "log", "Abs": "abs", "Sqrt": "sqrt", "Exp": "exp", "sign": "sign", "sgn": "sign", "atan2": "atan2"},
    **{"Heaviside": "step", "heaviside": "step", "DiracDelta": "impulse", "Rational": "ratio", "pow": "pow"},
    "factorial": "factorial",
}

LETTERS = "A-Za-zµΑ-Ωα-ωϕϵϑ\u2126\U0001d400-\U0001d7cb"
SUBSCRIPTS = "₀-₉ₐ-ₜᵢ-ᵥⱼ"
SUBSCRIPT = rf"_(?:\{{(?:[^{{}}]|\{{[^{{}}]{{0,40}}\}}){{1,60}}+\}}|\\[A-Za-z]+|(?=[{LETTERS}0-9]))"
_PIECE = re.compile(rf"(?P<closed>_\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}|_\\[A-Za-z]+|[{SUBSCRIPTS}]+)|\\[A-Za-z]+|_?.")
_DECORATION = re.compile(r"\\(?:text|math|operatorname)[a-z]*|\\(?:rm|it)\b|\\[,;! ]|\\(?:var)?|[{}_,\s]")
WORD = re.compile(r"[A-Z][a-z]{2,}\d*|[a-z]{4,}\d*")
_LONGEST = 40
# Between two letters: no name ends, one may, one may though it is in a subscript or beside Greek, or one must.
_JOINED, _FREE, _OPEN, _BESIDE_GREEK, _APART = range(5)


def spell(text: str) -> str:
    """A name in its one plain spelling: `R_{\\text{in}}` is `Rin`, and `ω₀` is `omega0`."""
    text = _DECORATION.sub("", text)
    if text.isascii():
        return text
    return "".join(GREEK.get(letter, letter) for letter in unicodedata.normalize("NFKC", text.replace("′", "'")))


def _flatten(word: str) -> tuple[str, list[int]]:
    """The word's plain spelling, and the kind of boundary before each of its characters and after the last.

    The kinds run from `_JOINED`, where no name can end, to `_APART`, where one must.
    """
    flat, gaps = "", []
    after, in_subscript = _APART, False
    for match in _PIECE.finditer(word):
        piece = match[0]
        text = spell(piece)
        if not text:
            continue
        whole = len(text) > 1 and not match["closed"]
        if match["closed"] or piece[0] == "_" or text in "0123456789'":
            gap = _JOINED
        else:
            gap = max(after, _BESIDE_GREEK) if whole and not in_subscript else after
        gaps += [gap] + [_JOINED] * (len(text) - 1)
        flat += text
        in_subscript = piece[0] == "_" or (in_subscript and text.islower())
        after = _APART if match["closed"] else _OPEN if in_subscript and not text.isdigit() else _FREE
        if whole and not in_subscript:
            after = _BESIDE_GREEK
    return flat, [*gaps, _APART]


def _known_split(flat: str, gaps: list[int], known: frozenset[str]) -> list[str] | None:
    """The fewest names that spell `flat`, or None if none do. `flat` and `gaps` are as `_flatten` gives them.

    The names are the `known` ones, j and pi; the last may also be a function, e, u or delta.
    """
    size = len(flat)
    best: dict[int, list[str]] = {size: []}
    for start in range(size - 1, -1, -1):
        if start and gaps[start] == _JOINED:
            continue
        for end in range(start + 1, min(size, start + _LONGEST) + 1):
            name = flat[start:end]
            if end in best and (start not in best or len(best[end]) < len(best[start])):
                # Before a bracket or a power, a word can end in something that the reference never mentions.
                last = end == size and (name in FUNCTIONS or name in ("e", "u", "delta"))
                if last or name in known or name in ("j", "pi"):
                    best[start] = [name, *best[end]]
            if gaps[end] == _APART:
                break
    return best.get(0)


def _starts_a_name(flat: str, at: int, gap: int, letters: bool, words: bool) -> bool:
    """Guesses whether a new name starts at index `at` of `flat`, a word that the known names cannot spell.

    `gap` is the kind of boundary there, from `_flatten`. `letters` favours single letters as names. Without `words`, a
    subscript without braces is one letter, as in LaTeX, so that `k_BT` is two names.
    """
    if gap in (_JOINED, _APART) or not words:
        return gap != _JOINED
    before, here = flat[at - 1], flat[at]
    if gap == _BESIDE_GREEK:
        # ωc is one name and ωt is two.
        return not (at == len(flat) - 1 and here in "cnopdz")
    if before.isdigit() or before == "'":
        return letters or here.isupper() or here in "sjte"
    if gap == _OPEN:
        return here.isupper() and (before.islower() or flat[at + 1 : at + 2].isdigit())
    return letters or (before.islower() and here.isupper())


def split(word: str, known: frozenset[str], *, letters: bool = False, words: bool = True) -> list[str]:
    """The names in a word: known ones where they fit, and otherwise a guess from capitals and subscripts.

    With `letters`, the guess is that each letter is a name, as in `LCs`. Something that looks like a word, such
    as `Rload`, is still one name unless `words` is false.
    """
    flat, gaps = _flatten(word)
    if flat in known and _APART not in gaps[1:-1]:
        return [flat]
    if flat in FUNCTIONS or flat in GREEK_NAMES:
        return [flat]
    if known and (names := _known_split(flat, gaps, known)):
        return names
    letters = letters and not (words and WORD.fullmatch(flat))
    cuts = [0, *(at for at in range(1, len(flat)) if _starts_a_name(flat, at, gaps[at], letters, words)), len(flat)]
    guessed = []
    for start, end in pairwise(cuts):
        part = flat[start:end]
        guessed += (known and _known_split(part, gaps[start : end + 1], known)) or [part]
    return guessed
