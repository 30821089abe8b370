"""Separates the formulas of a reply from its prose, keeping the words that introduce each."""

import re
from dataclasses import dataclass, field

from actors.symbolic.extraction.layout import BOX, MATH, UNBOX, UNMATH, flatten
from actors.symbolic.parsing import limits, names, units
from actors.symbolic.parsing.lexer import SHORT_WORDS
from actors.symbolic.parsing.limits import Unreadable

PROVISO = "(with"
"""The word that the scanner puts in the prose in place of the opening bracket of a remark such as `(τ = RC)`."""

_CHUNK = re.compile(r"[\n\x02-\x05]|(?:[^\s\x02-\x05,;:\\—]|\\[^\n\x02-\x05]?|(?<=[0-9{]),(?=[0-9]{3}|\})|:=)++|[,;:—]")
_WORD = re.compile(r"""[("“'\[]*+((?:[^\W\d_]|(?<=\w)['’.-](?=[A-Za-z]))++)[)"”'\].!?*…]*+""")
_ENGLISH = re.compile(
    r"[A-Za-z][a-z]{2,}|[A-Z]{4,}|[A-Za-z]+(?:['’.-][a-z]+)+|OR|AND|NOT|DC|AC|KCL|KVL"
    r"|(?:Sym|Num|Sci)Py|LaTeX|(?:LT|P)[Ss]pice|MOSFETs|BJTs"
)
_ORNAMENT = re.compile(r"[.!?\"“”…#∎]+|\*\*|[^\w\x00-\x7f\u2000-\u22ff°·×÷（）＋－＝]+")
_OPERATOR = r"[-+*/^=(\[{·×⋅−÷∥≈]|\|\||\\(?:cdot|times|approx|parallel|div)"
_ENDS_OPEN = re.compile(rf"(?:{_OPERATOR})$")
_CONTINUES = re.compile(r"[-+*/^=·×⋅−÷∥≈)\]}]|\|\||\\(?:cdot|times|approx|parallel|div|right)")
_RELATES = re.compile(r"[=≈]|\\approx")
_ASSIGNS = re.compile(r"\\?[^\W\d][\w{}\\]{0,20}(?:\(\w\))?\s?=")
_PROVISO = re.compile(r"\([^()]{0,20}(?:\(\w\))?(?:[=≈<>≥≤]|\\[gl]e)")
_QUANTITY = re.compile(r"\(-?[0-9.]+ ?([^\W\d]+)\)\.?$")
_STYLED_EQUATION = re.compile(
    r"(?:\\(?:math(?:bf|rm|it)|boldsymbol|bm|textbf|underline) ?)?[{\[]([^=]{1,120})=(.*)[}\]]"
)
_CONTEXT = 60


@dataclass(slots=True)
class ScannedFormula:
    """One formula of a reply, as text, with the prose on either side."""

    parts: list[str]
    gap: list[str]
    """The words and line breaks since the formula before; only the last `_CONTEXT` of them."""
    boxed: bool
    text: str = ""
    after: list[str] = field(default_factory=list)
    """The prose and line breaks up to the next formula."""


def scan(text: str, known: frozenset[str]) -> list[ScannedFormula]:
    """The formulas of a text, in order. The `known` names are never taken for English words.

    Raises `Unreadable` if there are more than `limits.FORMULAS`.
    """
    scanner = _Scanner(_CHUNK.findall(flatten(text)), known)
    formulas = scanner.run()
    for formula in formulas:
        formula.text = _trim(" ".join(formula.parts))
    return formulas


def _depth(text: str) -> int:
    """How many more brackets the text opens than it closes."""
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _trim(text: str) -> str:
    """A formula's text without its sentence's quotes and final punctuation, or a type style round a whole equation."""
    for _ in range(3):
        if text.endswith(("\\,", "\\;", "\\!")):
            text = text[:-2]
        elif text.endswith((".", "?", '"', "”", "\\")) and not text.endswith(("..", "\\right.")):
            text = text[:-1]
        text = text.rstrip()
    text = text.lstrip('"“')
    for _ in range(3):
        if not (match := _STYLED_EQUATION.fullmatch(text)) or not 0 <= _depth(match[1]) == -_depth(match[2]):
            break
        text = f"{match[1]}={match[2]}".strip().removesuffix(".")
    return text


class _Scanner:
    """Goes through the chunks of a flattened text, and adds each to a formula or to the prose."""

    def __init__(self, chunks: list[str], known: frozenset[str]) -> None:
        self.chunks = chunks
        self.known = known
        self.formulas: list[ScannedFormula] = []
        self.gap: list[str] = []
        self.current: ScannedFormula | None = None
        """The formula that the next chunk would continue."""
        self.depth = 0
        self.asides = 0
        """How many brackets the prose has opened and not yet closed."""
        self.in_math = self.in_box = False

    def run(self) -> list[ScannedFormula]:
        for at, chunk in enumerate(self.chunks):
            if chunk in (BOX, UNBOX, MATH, UNMATH):
                self.in_box = chunk == BOX or (self.in_box and chunk != UNBOX)
                self.in_math = chunk in (BOX, MATH)
                self.current = None
            elif chunk == "\n":
                self.prose(chunk)
            elif chunk in ",;:—" or _ORNAMENT.fullmatch(chunk):
                if self.current and ((self.depth > 0 and chunk == ",") or chunk in ("**", "...", "…")):
                    self.current.parts.append(chunk)
                else:
                    self.prose(chunk)
            elif chunk[0] == "(" and self.opens_a_proviso(at):
                self.asides += 1
                self.prose(PROVISO)
                if chunk != "(":
                    self.mathematics(chunk[1:], at)
            elif self.is_prose(at):
                self.asides = max(0, self.asides + _depth(chunk) + (max(0, self.depth) if self.current else 0))
                self.prose(chunk)
            elif self.current or chunk not in ("\\", "\\,", "\\;", "\\!", "~"):
                self.mathematics(chunk, at)
        return self.formulas

    def prose(self, chunk: str) -> None:
        self.gap.append(chunk)
        self.current = None

    def peek(self, at: int) -> str:
        return self.chunks[at] if at < len(self.chunks) else "\n"

    def is_english(self, chunk: str) -> bool:
        if chunk.lower().rstrip(".") == "n/a":
            return not self.known.issuperset(chunk[:3:2])
        match = _WORD.fullmatch(chunk)
        if not match or match[1] in self.known:
            return False
        word = match[1].replace("’", "'")
        if word.lower() in SHORT_WORDS and word[1:].islower():
            return True
        if not word.isascii():
            return not re.search(f"[{names.LETTERS}]", word)
        if not _ENGLISH.fullmatch(word) or word in names.GREEK_NAMES or len(word) > 40:
            return len(word) > 40
        if "-" in word and min(map(len, word.split("-"))) < 2 and not word[-3:].islower():
            return False
        return not self.known.issuperset(names.split(word, self.known)) if self.known else True

    def opens_a_proviso(self, at: int) -> bool:
        """Whether the bracket here opens a remark and not a factor, as in `H = 1/(1 + sτ) (τ = RC)`."""
        if (self.current and self.depth > 0) or self.is_english(self.chunks[at]):
            return False
        if self.current and _ENDS_OPEN.search(self.current.parts[-1][-9:]):
            return False
        restated = _QUANTITY.match(" ".join(self.chunks[at : at + 2]))
        if restated and units.is_unit(restated[1]) and self.formulas and self.formulas[-1].parts[-1][-1].isalpha():
            return True
        return bool(_PROVISO.match("".join(self.chunks[at : at + 4])))

    def is_prose(self, at: int) -> bool:
        chunk, following = self.chunks[at], self.peek(at + 1)
        current = self.current
        if chunk in ("-", "–") and self.gap[-1:] == ["Answer"]:
            return True
        if chunk in ("-", "–") and current and not self.depth and not self.in_math:
            return self.is_english(following) or (following == "a" and self.is_english(self.peek(at + 2)))
        if current and _ENDS_OPEN.search(current.parts[-1][-9:]):
            return False
        if chunk.lstrip("(") in ("a", "A", "I") and not self.in_math:
            after_number = current is not None and chunk == "A"
            if chunk == "a" and current is None and following[0].isdigit():
                return True
            return not after_number and self.is_english(following) and following not in ("is", "and", "or", "for")
        if chunk.lstrip("(") in ("RC", "RL", "LC", "RLC") and chunk[0] == "(":
            return self.is_english(following)
        if not self.is_english(chunk):
            return False
        word = chunk.rstrip(".")
        if (current or self.adjacent()) and units.is_unit(word):
            return False
        if word in names.FUNCTIONS and word != "sign":
            return self.is_english(following)
        if following in ("=", "+", "*", "/", "·", "×", "||") and word.lstrip("(").isalpha():
            return False
        # An unknown name such as Rload must not be dropped from the end of a product as if it were prose.
        return not (current and re.fullmatch("[A-Z][a-z]{2,4}", word) and not self.is_english(following))

    def adjacent(self) -> bool:
        """Whether there has been a formula, and no prose or line break since."""
        return bool(self.formulas) and not self.gap

    def mathematics(self, chunk: str, at: int) -> None:
        """Adds `chunk`, the one at index `at`, to the formula that it continues, or starts a new formula with it."""
        if self.current is None:
            self.current = self.continued(chunk, at)
        if self.current is None:
            if len(self.formulas) == limits.FORMULAS:
                raise Unreadable(f"the reply has more than {limits.FORMULAS:,} formulas")
            self.current = ScannedFormula([], self.gap[-_CONTEXT:], self.in_box)
            self.formulas.append(self.current)
            self.gap = self.current.after
            self.depth = 0
        self.current.boxed |= self.in_box
        self.depth += _depth(chunk)
        if self.depth < 0 and self.asides and chunk.rstrip(".").endswith(")"):
            self.current.parts.append(chunk.rstrip(".")[:-1])
            self.asides -= 1
            self.depth = 0
            self.prose(")." if chunk[-1] == "." else ")")
            return
        self.current.parts.append(chunk)
        if chunk[-1] == "." and self.depth <= 0 and not chunk.endswith(("\\right.", "..")):
            self.prose(".")

    def continued(self, chunk: str, at: int) -> ScannedFormula | None:
        """The last formula, if the chunk at index `at` carries it on across a line break or a delimiter such as `$`.

        The line breaks between them are then dropped from the prose. None if the chunk starts a new formula.
        """
        if not self.formulas or len(self.gap) > 4 or any(piece != "\n" for piece in self.gap):
            return None
        last = self.formulas[-1]
        if last.boxed and self.in_box and self.chunks[at - 1] == BOX:
            return None
        if _ENDS_OPEN.search(last.parts[-1][-9:]) or (self.depth > 0 and len(self.gap) < 2):
            joined = True
        elif _RELATES.match(chunk):
            joined = self.in_box or not last.boxed
        elif not self.gap:
            joined = not _ASSIGNS.match("".join(self.chunks[at : at + 2])) and not re.fullmatch(r"\(\d\)\.?", chunk)
        else:
            joined = len(self.gap) == 1 and bool(_CONTINUES.match(chunk)) and (chunk[0] not in "-−" or len(chunk) == 1)
        if not joined:
            return None
        self.gap.clear()
        return last
