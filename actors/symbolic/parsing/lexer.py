"""Turns plain text, SymPy syntax, LaTeX and Unicode into one set of tokens."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain
from typing import Any

from actors.symbolic.parsing import limits, names, notation, units
from actors.symbolic.parsing.names import FUNCTIONS, GREEK_NAMES, LETTERS, SUBSCRIPT, SUBSCRIPTS

SHORT_WORDS = frozenset(
    re.findall(r"\w+", "am an as at be by do go if in is it me my no of oh ok on or so to up us we")
)

_WORD_TAIL = rf"[{LETTERS}0-9{SUBSCRIPTS}]*+"
_NUMBER = r"(?:[1-9][0-9]{0,2}(?:(?:,|\{,\}|\\,)[0-9]{3})++(?![0-9])|[0-9]++|(?=\.[0-9]))(?:\.[0-9]*+)?"
_SIMPLE = r"[A-Za-ik-z](?:[0-9]++|_\{[0-9]++\}|[₀-₉]++)?+"
_SIMPLE_NAME = re.compile(_SIMPLE)
_PLAIN_INDEX = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789", "_{}")
# Most of a circuit formula is terms such as `2*R1*C1*s**2`. Taking each whole, with its sign, saves most of the work.
# The letters i, j and w are left out, since what they mean depends on the reference.
_FACTOR = r"[A-Za-hk-vx-z](?:[0-9]++|_\{[0-9]++\}|[₀-₉]++)?+(?:\*\*[2-4]|\^[2-4]|\^\{[2-4]\}|[²³⁴])?+"
_MONOMIAL = rf"(?:[1-9][*· ])?+{_FACTOR}(?:[*· ]{_FACTOR}){{0,15}}(?=[)}}/·]|[ ][-+−A-Za-z]|\*[^*]|\\right|\Z)"
_IS_MONOMIAL = re.compile(rf"(?: ([-+−]) )?({_MONOMIAL})")
_POWER = re.compile(r"(?:\^\{?|(?=[²³⁴]))(.)\}?$")
_LEXEME = re.compile(
    rf"""[()}}{{] | (?:[ ](?<=[\w)}}][ ])[-+−][ ]|(?<![^({{])){_MONOMIAL} | \s*+(?:
        [-+()}}{{] | \*\*?+ | //?+
      | \\?log_(?:[0-9]{{1,9}}(?=[ (\\])|[0-9A-Za-z]|\{{[0-9A-Za-z]{{1,9}}\}}) | j(?=[0-9]) | (?:sin|cos)(?=[0-9])
      | [{LETTERS}]{_WORD_TAIL}(?:{SUBSCRIPT}{_WORD_TAIL})*+['′]*+
      | {_NUMBER}(?:[eE][-+−]?[0-9]++)?
      | \\(?:left|right|[bB]igg?[lr]?)(?![A-Za-z])\s*+(?:\\[{{}}]|[()\[\].|])?
      | \\[A-Za-z]++(?:(?:{SUBSCRIPT}(?:(?<=_)[A-Za-z0-9]++)?|[{SUBSCRIPTS}]++)++['′]*+|['′]++|[ ]?+)
      | \\. | \|\| | [⁺⁻]?[⁰¹²³⁴-⁹]++ | {units.MARKED} | \S
    )""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {
    "+": "+ ＋",
    "-": "- − – ‐ ‑ ﹣ －",
    "*": r"* · ⋅ × ∙ • ∗ \cdot \times \ast \cdotp \bullet",
    "/": r"/ ÷ ∕ ⁄ \div",
    "^": "^ ** ˆ",
    "||": r"|| // ∥ ‖ \| \parallel \Vert \shortparallel",
    "|": r"| ∣ \vert \lvert \rvert \mid",
    "frac": r"\frac \dfrac \tfrac \cfrac \nicefrac \sfrac",
    "over": r"\over",
    "root": r"\sqrt √",
    "angle": r"\angle ∠",
    "degree": r"° º \degree",
    "percent": r"% \%",
    "!": "!",
    "binomial": r"\binom \dbinom \tbinom",
    "choose": r"\choose",
    ",": ",",
}
_KINDS = {text: kind for kind, texts in _SPELLINGS.items() for text in texts.split()}
_OPENERS = {"(": ")", "[": "]", "{": "}", r"\{": r"\}", "（": ")", r"\lbrack": "]"}
_CLOSERS = {")": ")", "]": "]", "}": "}", r"\}": r"\}", "）": ")", r"\rbrack": "]"}
_IGNORED = re.compile(
    r"\\(?:[,;:!>]|q?quad|(?:display|text)style|rm|it|bf|thinspace|middle)"
    r"|[~&\u200b\u2060-\u2062\ufeff]"
)
_SIZING = re.compile(r"\\(?:left|right|[bB]igg?[lr]?)(?![A-Za-z])\s*")
_UPRIGHT = re.compile(r"(_?)\\(?:text(?:rm|bf|it|normal)?|math(?:rm|bf|it|sf|cal)|operatorname|mbox)\s*\{([^{}]*)\}")
_STYLED = re.compile(r"\\(?:[tmob]|x?can)")
_DECORATED = re.compile(r"\\(?!frac|left[(\[]|right[)\]])|[ħℏℓ⟨₊₋']|\}_|_\{?[-+]|\^\{?\*|\^\{?[-+0]\}")
_OPERATOR_CLASS = re.compile(r"\\math(?:bin|rel|op)\{([^{}]{1,12})\}")
_SIUNITX = re.compile(r"\\(?:SI|qty)\{([^{}]{1,30})\}\{([^{}]{1,40})\}")
_STYLE = re.compile(r"\\(?:math(?:rm|bf|it|sf)|boldsymbol|bm|[bx]?cancel)(?=\s*\{)")
_LATE_SUBSCRIPT = re.compile(r"(\^(?:[0-9]|\{[0-9]{1,9}\}))(_(?:[A-Za-z0-9]|\{[A-Za-z0-9]{1,20}\}))")
_DEGREE = re.compile(r"\^\s?(?:\\circ|\{\\circ\})")
_SHORT_FRACTION = re.compile(r"(\\[dtc]?frac)\s?([0-9])\s?([0-9])?")
_TIMES_TEN = re.compile(r"(?<=[0-9]) ?x ?(?=10(?:\^|\*\*|[⁻⁰¹²³⁴-⁹]))|(?<=[0-9)]) x (?=[0-9])")
_CODE = re.compile(
    r"\b(?:sympy|sp|np|numpy|math)\.(?=(?:exp|sqrt|sin|cos|log|pi|Rational|Heaviside)\b)|\.(?=[*/^])(?<!right\.)"
)
"""A module before a function, or the dot of MATLAB's `.*`."""
_DOT_PRODUCT = re.compile(r"(\)(?=\.[A-Za-z][0-9]*\b)|(?:[)}]|\b[A-Za-z]_?[0-9]*)(?=\.(?:\\left)?\())\.")
"""A full stop that multiplies, which it can only do beside a bracket: `(s+1).(s+2)`, `s.(s+1)` or `(s+1).R1`."""
_STEP = re.compile(r"(?<![\w.^{])(?<!\*\*)1(?=\(t\))")
_RAISED_LETTER = re.compile("[ᵗˢᵃᵇᵏⁿˣʲ]")
_SUPERSCRIPT = re.compile("[⁺⁻⁰¹²³⁴-⁹ᵗˢᵃᵇᵏⁿˣʲ]+")
_MOST_LEXEMES = 4096
_LONGEST_CACHED = 80


class Token:
    """One token of a formula. `spaced` says that white space precedes it, and `names` lists its symbols."""

    __slots__ = ("kind", "names", "spaced", "value", "whole")

    def __init__(self, kind: str, value: Any = None) -> None:
        self.kind = kind
        self.value = value
        self.spaced = False
        self.whole = kind == "name" or kind == "monomial" or (type(value) is int and value <= 99)
        """Whether `value` is a finished node that needs no check: a name, a simple product, or an integer below 100."""
        self.names: tuple[str, ...] = (value,) if kind == "name" else ()


END = Token("end")
_SIGNS = {"+": (Token("+"),), "-": (Token("-"),), "−": (Token("-"),), None: ()}


def encodable(text: str) -> str:
    """The text with `?` for any half of a surrogate pair, which JSON can carry but a stored verdict cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def unwrap(text: str) -> str:
    """The text without LaTeX's type styles. Upright text, which could be a unit, gets `units.UPRIGHT` before it."""
    if _DECORATED.search(text):
        text = notation.with_plain_names(text)
    if "\\SI" in text or "\\qty" in text:
        text = _SIUNITX.sub(lambda m: m[1] + " " + units.UPRIGHT + m[2].replace("\\per", "/").replace("\\", ""), text)
    if "\\" in text and _STYLED.search(text):
        text = _OPERATOR_CLASS.sub(r" \1 ", text)
        text = _UPRIGHT.sub(lambda m: f"_{{{m[2]}}}" if m[1] else units.upright(m[2], m.string, m.start()), text)
        text = _STYLE.sub("", text)
    return text


def _respell(text: str) -> str:
    """Rewrites rare notations, such as a short LaTeX fraction or `2 x 10^3`, into forms that the lexer knows."""
    if "\\" in text:
        if "\\circ" in text:
            text = _DEGREE.sub("°", text)
        if text.count("frac") != text.count("frac{"):
            text = _SHORT_FRACTION.sub(lambda m: f"{m[1]}{{{m[2]}}}" + (f"{{{m[3]}}}" if m[3] else ""), text)
    if "/" in text or "frac" in text or not text.isascii():
        text = notation.with_mixed_numbers(text)
    if "^" in text and "_" in text:
        text = _LATE_SUBSCRIPT.sub(r"\2\1", text)
    if "x" in text:
        text = _TIMES_TEN.sub("*", text)
    if "." in text:
        text = _DOT_PRODUCT.sub(r"\1", _CODE.sub("", text)).replace(") . (", ")(")
    if "(t" in text:
        text = _STEP.sub("u", text)
    if not text.isascii() and _RAISED_LETTER.search(text):
        text = _SUPERSCRIPT.sub(lambda m: f"^({unicodedata.normalize('NFKC', m[0])})", text)
    return text.replace(units.UPRIGHT, "").rstrip()


@lru_cache(maxsize=_MOST_LEXEMES)
def monomial(lexeme: str) -> tuple[Token, ...]:
    """The tokens of a lexeme that is a simple product such as `2*R1*s**2`: any sign, then one token for the product.

    They are the same whatever names are known. Empty for any other lexeme.
    """
    if not (match := _IS_MONOMIAL.fullmatch(lexeme)):
        return ()
    factors: tuple[Any, ...] = ()
    for word in match[2].replace("**", "^").replace("*", " ").replace("·", " ").split():
        factors += factors_of(word)
    token = Token("name", factors[0]) if len(factors) == 1 else Token("monomial", ("*", factors, []))
    token.names = factors[1:] if type(factors[0]) is int else factors
    return (*_SIGNS[match[1]], token)


@lru_cache(maxsize=_MOST_LEXEMES)
def factors_of(word: str) -> tuple[str | int, ...]:
    """The factors of one word of a term: `R_{1}^2` is R1 twice."""
    if word.isdigit():
        return (int(word),)
    base, *power = _POWER.split(word)
    return (base.translate(_PLAIN_INDEX),) * (unicodedata.digit(power[0]) if power else 1)


class Lexicon(dict[str, tuple[Token, ...]]):
    """A tokeniser for one set of `known` names, and its cache of the tokens for each piece of text that it has met.

    With `letters`, a word that the known names cannot spell is split into single letters, as `LCs` is. One that
    looks like a name, such as `Rload` or `Mgh`, is split too only if `words` is false.
    """

    def __init__(self, known: frozenset[str], *, guessing: bool, letters: bool, words: bool = True) -> None:
        super().__init__(_COMMON)
        self.known = known
        self.guessing = guessing
        """Whether the text is a reference, whose names are not known yet, so that words are not refused as English."""
        self.letters = letters
        self.words = words

    def tokens(self, text: str) -> list[Token]:
        found = list(chain.from_iterable(map(self.__getitem__, _LEXEME.findall(_respell(text)))))
        found.append(END)
        return found

    def place(self, text: str, index: int) -> str:
        """Where in the text the token with this index is, in words for a message."""
        text = _respell(text)
        for match in _LEXEME.finditer(text):
            index -= len(self[match[0]])
            if index < 0:
                start = match.end() - len(match[0].lstrip())
                return f'at character {start + 1}, "{text[start : start + 20]}"'
        return f'at the end, after "{text[-20:]}"'

    def __missing__(self, lexeme: str) -> tuple[Token, ...]:
        tokens = monomial(lexeme) if len(lexeme) <= _LONGEST_CACHED else monomial.__wrapped__(lexeme)
        if not tokens:
            # A space after a command only ends its name, so it is part of the command's lexeme.
            text = lexeme.strip()
            tokens = tuple(self._read(text)) if text != "\\" or lexeme[-1] == "\\" else ()
            if tokens and lexeme[0].isspace():
                tokens[0].spaced = True
        if len(self) < _MOST_LEXEMES and len(lexeme) <= _LONGEST_CACHED:
            self[lexeme] = tokens
        return tokens

    def _read(self, text: str) -> list[Token]:
        if text in self.known:
            return [Token("name", text)]
        if _SIMPLE_NAME.fullmatch(text) and text not in ("w", "i"):
            return [Token("name", text.translate(_PLAIN_INDEX))]
        if text[0] == "\\" and (sized := _SIZING.match(text)):
            text = text[sized.end() :]
            if text in ("", "."):
                return []
        if text in _KINDS:
            return [Token(_KINDS[text])]
        if text in _OPENERS:
            return [Token("(", _OPENERS[text])]
        if text in _CLOSERS:
            return [Token(")", _CLOSERS[text])]
        if _IGNORED.fullmatch(text):
            return []
        if text[0] in "0123456789" or (text[0] == "." and len(text) > 1):
            return self._number(text)
        if text[-1] in "⁰¹²³⁴⁵⁶⁷⁸⁹":
            plain = unicodedata.normalize("NFKC", text)
            return [Token("^"), *([Token("-")] if text[0] == "⁻" else []), *self._number(plain.lstrip("+−"))]
        if text in "½⅓⅔¼¾":
            over, under = unicodedata.normalize("NFKC", text).split("⁄")
            return [Token("number", ("*", [int(over)], [int(under)]))]
        if unit := units.marked(text):
            return [Token("unit", unit)]
        if text.startswith(("log_", "\\log_")):
            return [Token("logarithm", text.partition("_")[2].strip("{}"))]
        if text[0] == "\\":
            return self._command(text)
        if re.match(f"[{LETTERS}]", text):
            return self._word(text)
        return [Token("bad", "this is not part of a formula")]

    def _number(self, text: str) -> list[Token]:
        mantissa, mark, exponent = re.sub(r"[,{}\\]", "", text).replace("−", "-").replace("E", "e").partition("e")
        if mark and (name := text[-len(exponent) - 1 :]) in self.known:
            return [*self._number(mantissa), Token("name", name)]
        whole, _, fraction = mantissa.partition(".")
        if len(mantissa) > limits.DIGITS:
            return [Token("bad", f"a number has more than {limits.DIGITS:,} digits")]
        if len(exponent) > 9 or abs(int(exponent or 0)) > limits.EXPONENT:
            return [Token("bad", f"an exponent is beyond {limits.EXPONENT:,}")]
        if not fraction and not mark:
            return [Token("number", int(whole))]
        return [Token("number", ("decimal", int(whole + fraction), int(exponent or 0) - len(fraction)))]

    def _command(self, text: str) -> list[Token]:
        base = re.match(r"\\(?:var)?([A-Za-z]*)", text)
        if base and (base[1] in GREEK_NAMES or names.spell(text) in FUNCTIONS):
            return self._word(text)
        if text in (r"\jmath", r"\imath"):
            return [Token("name", "j")]
        return [Token("bad", "this command is not known")]

    def _word(self, text: str) -> list[Token]:
        if len(text) > limits.WORD_LENGTH:
            return [Token("bad", f"a word has more than {limits.WORD_LENGTH} letters")]
        known = self.known
        alias = {"w": "omega"} if "omega" in known else {"omega": "w"} if "w" in known else {}
        if "j" in known:
            alias["i"] = "j"
        alias = {written: meant for written, meant in alias.items() if written not in known}
        tokens = []
        for name in names.split(text, known.union(alias), letters=self.letters, words=self.words):
            if name in FUNCTIONS and name not in known:
                tokens.append(Token("function", FUNCTIONS[name]))
            elif not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*'*", name):
                return [Token("bad", "this subscript is not a name")]
            elif name not in known and name not in alias and self._is_prose(name, text):
                return [Token("bad", f'"{name}" is not a symbol or a known function')]
            else:
                tokens.append(Token("name", alias.get(name, name)))
        return tokens

    def _is_prose(self, name: str, text: str) -> bool:
        if name in ("oo", "zoo", "nan", "inf"):
            return True
        if self.guessing or name in GREEK_NAMES or not (text.isalpha() and text.isascii()):
            return False
        return name in SHORT_WORDS or (
            name == text and bool(re.fullmatch("[a-z]{4,}|[A-Z][a-z]{5,}|and|for|not", name))
        )


_COMMON: dict[str, tuple[Token, ...]] = {}
"""The tokens of signs and brackets, which mean the same to every lexicon, so that each starts with them."""
_BLANK = Lexicon(frozenset(), guessing=False, letters=False)
for _sign in (*"+-−*·/^(){}1234", "**", r"\frac", r"\left(", r"\right)"):
    _COMMON.update({lexeme: _BLANK[lexeme] for lexeme in (_sign, " " + _sign)})


@lru_cache(maxsize=256)
def lexicon(known: frozenset[str], guessing: bool = False, letters: bool = False, words: bool = True) -> Lexicon:
    return Lexicon(known, guessing=guessing, letters=letters, words=words)
