"""Reads a school answer out of the passage that gives it: a box's content, or the value that a sentence states."""

import re
from dataclasses import dataclass

from actors.symbolic.extraction import marks
from actors.symbolic.extraction.final import Passage
from actors.symbolic.extraction.markup import plain_text, sentences, without_html
from actors.symbolic.parsing import limits, measures, structures
from actors.symbolic.parsing.names import FUNCTIONS

_CALCULATOR = re.compile(r"<<[^<>]{0,200}>>")
_DISPLAY = re.compile(r"\\\[.{1,2000}?\\\]|\$\$.{1,2000}?\$\$", re.DOTALL)
_ALIGNED = re.compile(r"\\begin\{(align\*?|aligned|equation\*?)\}((?:(?!\\begin).){1,2000}?)\\end\{\1\}", re.DOTALL)
_SPAN = r"\\\[.+?\\\]|\\\(.+?\\\)|\$\$.+?\$\$|(?<!\\)\$(?![\d.,]++ [a-z]{2}|[\d.,]++[^$]*\$\d)[^$]+(?<!\\)\$"
_CHUNK = re.compile(rf"(?P<span>{_SPAN})|(?:\\(?:text|mbox|mathrm)\w{{0,2}}\{{[^{{}}]*\}}|(?!\\[(\[])\S)+")
_WORD = re.compile(r"[(\"'*_]*+([^\W\d_][^\W\d_]*+(?:['’.-][^\W\d_]++)*+)[)\"'*_.,;:!?]*+")
_REMARK = re.compile(
    rf" \((?=[^()]*(?<![\\A-Za-z])(?!(?:{'|'.join(FUNCTIONS)})\b)[A-Za-z]{{3}})(?!or\b)[^()]*\)"
    r"|,? \b(?:rounded|to the nearest|to \w+ decimal|because|since|as|which|where|when|if|rather than|instead of)\b.*"
)
_STATES = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals?|gets?|gives?|total of)|:)(?: (?:about|approximately|exactly|just))?$"
)
_QUALIFIES = re.compile(
    r"\b(?:after|before|in|for|per|on|at|over|among|between|with|of|from|by|each|every|all|the|those|these|his|her|their|and)$"
)
_DENIES = re.compile(r"(?:\bnot|n['’]t|\bthan|\bnever)(?: be| equal(?: to)?)?$|\b(?:twice|half of|root of|between)$")
_CHAT = re.compile(r"(?i)let me know|hope this|feel free|\?$")
_OPTION_LETTER = re.compile(r"\([A-E]\) (?=[-\d\\$])")


@dataclass(slots=True)
class _Piece:
    """A stretch of mathematics in a sentence, with the words on either side."""

    text: str
    before: str
    after: str = ""


def stated(passage: Passage, *, words: bool) -> str:
    """The answer that a passage states, as text; empty if it states none.

    `words` says that the truth is a word or a letter, so that the answer need hold no number.
    """
    if passage.mark == "box":
        return _boxed(passage, words=words)
    text = without_html(_CALCULATOR.sub("", passage.text[-limits.SCHOOL_LENGTH :]))
    text = _ALIGNED.sub(_last_equation, text)
    found = sentences(_DISPLAY.sub(lambda display: " ".join(display[0].split()), text))
    found = [sentence for sentence in found if not _CHAT.search(sentence) and re.search(r"\w|∞", sentence)]
    if passage.mark == "tag" and len(found) > 1 and not re.search("[a-z]{3} ", plain_text(text)):
        # Bare values on several lines are a list, or one matrix.
        return (" " if "\\begin" in text else ", ").join(found)
    if passage.mark in ("marker", "correction"):
        found = found[:1]
    for sentence in reversed(found[-2:]):
        answer = phrase_in(sentence) if words else value_in(sentence)
        if passage.unfinished and not (answer and _ends_by_stating(sentence)):
            return ""
        if answer:
            return answer
    return ""


def _last_equation(block: re.Match[str]) -> str:
    """The last equation of an aligned block, on one line."""
    joined = re.sub(r"\\\\ ?(?==|\\approx)", "", " ".join(block[2].replace("&", "").split()))
    return " " + joined.removesuffix("\\\\").rpartition("\\\\")[2]


def _boxed(passage: Passage, *, words: bool) -> str:
    """What a box holds, with a word of scale that follows it, and without the words of a sentence inside it."""
    text = structures.normal(passage.text[: 2 * limits.SCHOOL_LENGTH])
    if words:
        return text
    if scale := re.match(r"(?:thousand|million|billion|trillion)\b", plain_text(passage.rest[:40])):
        return f"{text} {scale[0]}"
    if marks.markers(text) or re.match(r"[A-Za-z]{2,} [a-z]{2,} ", text):
        return value_in(text) or text
    return _OPTION_LETTER.sub("", text, count=1) if _OPTION_LETTER.match(text) else text


def _ends_by_stating(sentence: str) -> bool:
    """Whether a sentence that lacks its full stop is still a whole conclusion: a bare value, or "so it is 5"."""
    last = _pieces(sentence)[-1:]
    if not last or len(last[0].after.split()) > 1:
        return False
    concludes = re.search(r"(?i)\b(?:so|therefore|thus|hence|total)\b", sentence)
    if not last[0].before:
        return "=" not in last[0].text or _names_a_number(last[0].text)
    return bool(concludes) and not _QUALIFIES.search(last[0].before)


def _names_a_number(text: str) -> bool:
    """Whether a text is one name and one number, as `x = 5` is, and so is no line of working."""
    return bool(re.fullmatch(r"\w+ ?= ?-?[\d./]+", text))


def phrase_in(sentence: str) -> str:
    """The words that a sentence gives as its answer: those after its last "is", or else all of them."""
    text = plain_text(re.split(r"\b(?:is|are|was) ", _REMARK.sub("", sentence))[-1])
    return text.strip("*_\"'“”.! ")


def _pieces(sentence: str) -> list[_Piece]:
    """The stretches of a sentence that are mathematics and hold a value. A lone variable is only spoken of."""
    pieces: list[_Piece] = []
    prose: list[str] = []
    for chunk in _CHUNK.finditer(sentence):
        word = None if chunk["span"] else _WORD.fullmatch(chunk[0])
        continues = bool(pieces) and not prose
        if word and word[1] not in (*FUNCTIONS, "pi") and (len(word[1]) > 1 or (word[1] in "aAI" and not continues)):
            prose.append(chunk[0].strip("*_"))
            if pieces:
                pieces[-1].after = " ".join(prose[:6])
        elif continues:
            pieces[-1].text += " " + chunk[0]
        else:
            pieces.append(_Piece(chunk[0], " ".join(prose[-6:])))
            prose = []
    for piece in pieces:
        if piece.text.endswith((",", ";")):
            piece.after = f", {piece.after}"
        piece.text = structures.normal(_unpunctuated(piece.text)).strip('*_"“” ')
    whole = len(pieces) == 1 and not pieces[0].before and not pieces[0].after
    return [piece for piece in pieces if whole or re.search(r"[\d∞π]|\\[a-z{]|[a-z].*[-+^/].*[a-z]", piece.text)]


def _unpunctuated(text: str) -> str:
    """A stretch of mathematics without its sentence's punctuation, or the dollar signs that delimit it."""
    text = re.sub(r"(?<!\.\.)\.$|:$", "", text)
    if text.count("!") == 1:
        # A lone "!" at the end is an exclamation. In `5! * 5!` it is a factorial.
        text = text.removesuffix("!")
    return re.sub(r"(?<!\\)\$([^$]*[^$\s\\])\$(?![\d.]*\d)", r"\1", text).replace("$ ", " ")


def value_in(sentence: str) -> str:
    """The value that a sentence gives as its result, with its unit; empty if it gives none.

    That is the value that the sentence starts with, or else the last after a word such as "is" or an equals sign, or
    else the last that no word such as "after" makes a circumstance. Values joined by "and" or "or" come as a list.
    """
    pieces = _pieces(_REMARK.sub("", sentence)) or _pieces(sentence)
    groups: list[_Piece] = []
    for piece in pieces:
        joint = re.fullmatch(r"(?:\S+ ){0,2}\(?(or)(?: maybe| possibly| perhaps)?|(?:\S+ )?(and)", piece.before)
        if groups and joint:
            groups[-1].text = f"{_with_unit(groups[-1])} {joint[1] or joint[2]} {piece.text}"
            groups[-1].after = piece.after
        else:
            groups.append(piece)
    groups = [piece for piece in groups if not _DENIES.search(piece.before)]
    if not groups:
        lone = plain_text(sentence).rstrip(".!").lower()
        return lone if lone in measures.NUMBER_WORDS else ""
    results = [piece for piece in groups if _STATES.search(piece.before) or "=" in piece.text]
    leading = [piece for piece in groups[:1] if not piece.before]
    plain = [piece for piece in groups if not _QUALIFIES.search(piece.before)]
    chosen = (results or leading or plain or groups)[-1]
    if re.search(r"\b(?:negative|minus)$", chosen.before):
        chosen.text = f"-({chosen.text})"
    unopened = chosen.text.count(")") + chosen.text.count("]") > chosen.text.count("(") + chosen.text.count("[")
    return _with_unit(chosen).removesuffix(")") if unopened else _with_unit(chosen)


def _with_unit(piece: _Piece) -> str:
    """A piece's text with the words after it that are its unit or its scale, or that change its value."""
    if re.match(r"and (?:a|one)[ -]half\b", piece.after):
        return f"{piece.text} 1/2"
    words = re.split(r"[,;:.!(]|\b(?:or|and|not)\b", piece.after)[0].strip()
    return f"{piece.text} {words}" if measures.bears_on_a_number(words) else piece.text
