"""Rewrites the notations of physics and of school mathematics into forms that the lexer knows."""

import re

_MIXED = re.compile(
    r"(?<![\w.^/}])(?<!\*\*)(?<![\^/] )(\d{1,9})(?:(?:\\[,; ]| )*\\[dt]?frac\{(\d{1,9})\}\{(\d{1,9})\}"
    r"|(?:\\[,; ]| )+(\d{1,9})/(\d{1,9})(?![\d.^]|\*\*)| ?([½⅓⅔¼¾]))"
)
_VULGAR = {"½": (1, 2), "⅓": (1, 3), "⅔": (2, 3), "¼": (1, 4), "¾": (3, 4)}
_SYMBOL = r"[A-Za-z]|\\[A-Za-z]{2,10}"
_BRACED_BASE = re.compile(
    rf"(?<![_^])(?<!frac)(?<!sqrt)(?<!rm)(?<!text)(?<!mathit)(?<!mathsf)\{{ ?({_SYMBOL}) ?\}}(?=_)"
)
_VECTOR = re.compile(rf"\\(?:vec|mathbf|boldsymbol|bm|mathcal|mathscr)(?: ?\{{ ?({_SYMBOL}) ?\}}| ([A-Za-z]))")
_ACCENT = re.compile(
    rf"\\(?:wide|over)?(hat|bar|line|tilde|d?dot)(?: ?\{{ ?({_SYMBOL})(?:_\{{?(\w{{1,9}})\}}?)? ?\}}| ([A-Za-z]))"
    r"(?:_(?:\{(\w{1,9})\}|(\w)))?"
)
_AVERAGE = re.compile(
    r"(?:\\left ?)?(?:\\langle|⟨)([^⟨⟩]{1,40}?)(?:\\right ?)?(?:\\rangle|⟩)(?:_(\{[^{}]{1,20}\}|\w))?"
)
_SIGN_INDEX = re.compile(r"_(?:\{ ?([-+]|\\(?:infty|perp|parallel)) ?\}|([-+]|\\(?:infty|perp|parallel)))|([₊₋])")
_CHARGED_INDEX = re.compile(r"_\{\\?([A-Za-z]{1,10})\^(?:([-+0])|\{([-+0])\})\}")
_INDEX_NAMES = {"0": "0", "+": "plus", "₊": "plus", "-": "minus", "₋": "minus"}
_PRIME = re.compile(r"\^(?:\{((?:\\prime ?){1,3})(\d)?\}|\\prime)")
_STAR = re.compile(r"(?<=[A-Za-z])\^(?:\{(?:\*|\\ast|\\star)\}|\*|\\ast\b|\\star\b)")
_PRIME_FIRST = re.compile(r"('{1,3})(_(?:[A-Za-z0-9]|\{[A-Za-z0-9]{1,20}\}))")
_SCRIPT_L = re.compile(r"\\ell(?![A-Za-z])|ℓ")


def with_mixed_numbers(text: str) -> str:
    """The text with each mixed number as a sum in brackets: a whole number before a proper fraction of numbers."""

    def as_sum(found: re.Match[str]) -> str:
        over, under = _VULGAR.get(found[6]) or (int(found[2] or found[4]), int(found[3] or found[5]))
        return f"({found[1]}+{over}/{under})" if 0 < over < under else found[0]

    return _MIXED.sub(as_sum, text)


def with_plain_names(text: str) -> str:
    """The text with each decorated symbol as a name with a subscript, so that it stays apart from the bare symbol.

    An accent, a star, a sign or a charge in an index, and the brackets of an average are decorations. An arrow or a
    type style only says what kind of thing the symbol is, and is dropped.
    """
    text = _SCRIPT_L.sub(" l", text.replace("ħ", "ℏ").replace("ℏ", "\\hbar ").replace("\\hslash", "\\hbar"))
    text = _VECTOR.sub(lambda found: f" {found[1] or found[2]}", text)
    text = _CHARGED_INDEX.sub(lambda found: f"_{{{found[1]}{_INDEX_NAMES[found[2] or found[3]]}}}", text)
    text = _SIGN_INDEX.sub(_index_name, _STAR.sub("_{star}", text))
    text = _PRIME_FIRST.sub(r"\2\1", _PRIME.sub(_primes, text))
    return _AVERAGE.sub(_average, _BRACED_BASE.sub(r" \1", _ACCENT.sub(_accented, text)))


def _index_name(found: re.Match[str]) -> str:
    index = found[1] or found[2] or found[3]
    return "_{" + _INDEX_NAMES.get(index, index[1:]) + "}"


def _primes(found: re.Match[str]) -> str:
    return "'" * found[0].count("prime") + (f"^{found[2]}" if found[2] else "")


def _accented(found: re.Match[str]) -> str:
    accent = "bar" if found[1] == "line" else found[1]
    return f" {found[2] or found[4]}_{{{found[3] or found[5] or found[6] or ''}{accent}}}"


def _average(found: re.Match[str]) -> str:
    """One name for an average such as `<x^2>`, made from its content. Any content but a product of powers is left."""
    content = re.sub(r"\\(?:text|mathrm)|[\\{}_ ]", "", found[1] + (found[2] or "")).replace("^", "pow")
    return f" M_{{ean{content}}} " if content.isalnum() else found[0]
