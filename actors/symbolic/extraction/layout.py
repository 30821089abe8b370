"""Flattens Markdown and LaTeX layout into lines of text, with a mark wherever mathematics starts or stops."""

import re

from actors.symbolic.parsing import units
from actors.symbolic.parsing.names import FUNCTIONS, GREEK_NAMES

BOX, UNBOX, MATH, UNMATH = "\x02", "\x03", "\x04", "\x05"

_BOX_OR_BRACE = re.compile(r"\\(?:boxed|fbox|framebox)\s{0,3}\{|\\[{}]|[{}]")
_FENCE = re.compile(r"```(?:[A-Za-z]{1,12}(?=[ \t]*\n))?")
_OPENER = re.compile(r"\\\\|\\\$|\$\$?|\\[\[(]|`|\\begin\{(?:align|equation|gather|multline|eqnarray|split)[a-z]*\*?\}")
_CLOSERS = {"$$": "$$", "$": "$", "\\[": "\\]", "\\(": "\\)", "`": "`"}
_ENVIRONMENT = re.compile(
    r"\\(?:begin|end)\{(?:align|equation|gather|multline|eqnarray|split|array)[a-z]*\*?\}(?:\{[lcr]{1,5}\})?"
    r"|\\(?:tag|label|hspace|(?:text)?color)\*?\{[^{}]{0,40}\}|\\bbox\[[^\[\]]{0,60}\]|(?<=[= ])\{\}"
    r"|\\(?:nonumber|notag|displaystyle|checkmark|blacksquare|square|qed|[lL]arge|LARGE|small)\b|&"
)
_ROW = re.compile(r"\\\\(?:\[[0-9.]{1,5}[a-z]{2}\])?")
_TEXT = re.compile(r"(?<![_^])(?<!_\{)\\(?:text(?:rm|bf|it|normal)?|mathrm|mbox)\s?\{([^{}]{1,300})\}")
_WORDY = re.compile(r"[A-Za-z]{2,}[ ,:.)-]|[ (][A-Za-z]{2,}|^(?:or|and|where|with|for|if|so|Answer)$")
_IMPLIES = re.compile(
    r"\\(?:Rightarrow|Longrightarrow|implies|therefore|Leftrightarrow|iff)(?![A-Za-z])|[⇒⟹∴⇔]|==?>"
    r"|(?:→|->|\\to\b|\\rightarrow\b)(?=\s{0,3}[A-Za-z][\w{}]{0,12}(?:\(\w\))?\s?=)"
)
_INDENT = re.compile(r"\\q?quad(?=\s{0,3}(?:[-+=*]|\\(?:cdot|times|approx)|\[\\(?:text|mathrm)\{\w{1,4}\}\]))")
_WIDE_SPACE = re.compile(r"\\q?quad(?![A-Za-z])")
_BOLD = re.compile(r"(?<![\w)\]}*])\*\*(?=[^\s*])((?:[^*\n]|\*(?!\*)|\*\*(?=-?[0-9]|\(-?[0-9]))++)\*\*")
_ITALIC = re.compile(r"(?<![^\s(])(\*|__?)(?=[A-Za-z])([^*_\n]{1,300})(?<=\S)\1(?![\w(*])")
_BULLET_WORD = rf"(?!(?:{'|'.join([*FUNCTIONS, *sorted(GREEK_NAMES)])})\b)(?:[A-Za-z][a-z]{{2,}}|DC|AC|A[st]|I[fnt]|So)"
_LINE_START = re.compile(
    r"^[ \t]{0,12}(?:#{1,6} |> |[0-9]{1,2}[.)] (?=\D)|[•▪] ?"
    rf"|[-*] +(?={_BULLET_WORD}(?:-[a-z]| *+[^-+*/(\s\w]| ++\w)|[{MATH}{BOX}]"
    r"|\\?[^\W\d][\w{}\\]{0,20}(?:\(\w\))?(?: {0,3}[=:→]| (?:is|are|and|denotes|represents) [a-z]{1,12} )))",
    re.MULTILINE,
)
_JSON = re.compile(r'"(?:(?:final_)?answer|result|transfer_function)" ?: ?"((?:[^"\\\n]|\\.)*+)"')
_JSON_OBJECT = re.compile(r'\{\s{0,20}"\w{1,40}" ?:(?:[^{}"]|"(?:[^"\\\n]|\\.)*+")*+\}')
_CODE_ONLY = re.compile(
    r"(?<== )lambda \w{1,9}: ?|(?<== )@\(\w{1,9}\) ?|(?<= )\\\n|(?<=[-+*/] )\.\.\.\n"
    r"|\b(?:\w{1,20} = )?(?:sympy\.|sp\.)?(?=Eq\()"
    r"|(?<=;) {0,9}//[^\n]*+|(?<=\n)(?:p?print|disp|display|bode|plot)\([^\n]*+"
)
_EQUATION_NUMBER = re.compile(r"[\[(]Eqn?\. ?\(?[0-9]{1,2}\)?[\])]|(?:\.{3,9}|…{1,3}|-{3,9}) ?\([0-9]{1,2}\)")
_BRACED = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,99}\}){0,99}+\}){0,500}+)\}"
_ANNOTATED = re.compile(rf"\\(?:under|over)brace{_BRACED}[_^]{_BRACED}")
_CASES = re.compile(r"\\begin\{cases\}(.{1,600}?)\\end\{cases\}", re.DOTALL)
_HTML = re.compile(
    r"<su([bp])>([^<>]{1,40})</su[bp]>|</?(?:b|i|em|strong|code|p|br|div|span|math"
    r"|solution|explanation|result|output|response) ?/?>"
)
_BAR = re.compile(r"(?P<before>[^=]{1,30}= *(?:- +)?| *)[-─—_]{3,}+ *[.,]?")
_FULL_WIDTH = str.maketrans(
    {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)} | {"。": ". ", "，": ", ", "：": ": ", "；": "; "}
)
_TABLE_ROW = re.compile(r"^\|(?:(?=.* \| )( .* )|[-:| ]+)\|[ \t]*$", re.MULTILINE)
_END_TOKEN = re.compile(r"<\|\w{1,20}\|>|</s>")
_SINGLY_ESCAPED = re.compile(r"(?<!\\)\\[A-Za-z]")
_DOUBLY_ESCAPED = re.compile(r"\\\\(?:d?frac|boxed|cdot|left|sqrt|omega|text|\(|\[ )")
_UNSPACED_PROSE = re.compile("[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]+")
_EITHER = re.compile(r"and/or|(?<= )vs\.(?= )")
_NUMBERED_ANSWER = re.compile(r"Answer #?[1-4A-D](?=\*{0,2}:)")
_STACKED = re.compile(r"\\(?:stackrel|overset)\{(?:[^{}]|\{[^{}]{0,40}\}){0,40}+\}\{=\}")
_PLAIN_CASES = re.compile(r"(?<== )\{ ([^{}\n;]{1,300}); 0,? (?:otherwise|(?:for |if )?t ?< ?0) ?\}")
_RULE = re.compile(r"[-─—_=*]{3,}")


def flatten(text: str) -> str:
    """The text without its layout.

    `BOX` and `UNBOX` stand round what was boxed, and `MATH` and `UNMATH` round mathematics.
    """
    text = re.sub("[\x02-\x05]", " ", text).replace("\r", "")
    if not text.isascii():
        text = _UNSPACED_PROSE.sub(r" \g<0> ", text.translate(_FULL_WIDTH))
    if "<" in text:
        text = _HTML.sub(lambda m: f"{'_' if m[1] == 'b' else '^'}{{{m[2]}}}" if m[1] else " ", text)
        text = _END_TOKEN.sub(" ", text)
    if "|" in text:
        text = _TABLE_ROW.sub(_table_row, text)
    if _DOUBLY_ESCAPED.search(text) and not _SINGLY_ESCAPED.search(text):
        text = text.replace("\\\\", "\\")
    if '"' in text:
        text = _JSON_OBJECT.sub(_answer_field, text)
    text = _EQUATION_NUMBER.sub(" ", _CODE_ONLY.sub("", text))
    text = text.replace(") . (", ")(")  # This full stop multiplies, and must not end the sentence.
    if "\\" in text:
        text = _CASES.sub(_causal, _ANNOTATED.sub(r"{\1}", _STACKED.sub("=", text)))
    text = _PLAIN_CASES.sub(r"\1", text)
    text = _stacked_fractions(_FENCE.sub("\n", text))
    text = _spans(_boxes(text))
    if "\\" in text:
        text = _ENVIRONMENT.sub(" ", _ROW.sub("\n", text))
        text = _WIDE_SPACE.sub(UNMATH + " ; " + MATH, _TEXT.sub(_prose, _INDENT.sub(" ", text)))
    text = _NUMBERED_ANSWER.sub("Option", _EITHER.sub("or", text))
    text = _IMPLIES.sub(f"{UNMATH} so ", text)
    text = _ITALIC.sub(r"\2", _BOLD.sub(r" \1 ", text))
    return _LINE_START.sub("", text).replace("\\*", "*").replace("\\_", "_")


def _answer_field(json: re.Match[str]) -> str:
    """Rewrites a JSON object as a line that states its answer field. An object without one is left as it is."""
    fields = _JSON.findall(json[0])
    return "\nAnswer: " + fields[-1].replace("\\\\", "\\") + "\n" if fields else json[0]


def _table_row(row: re.Match[str]) -> str:
    """Rewrites a Markdown table's row as a sentence, and the rule under its header as nothing.

    A row of just a symbol and a formula becomes `symbol = formula`. The cells of any other row are joined by colons.
    """
    cells = [cell.strip() for cell in (row[1] or "").split(" | ")]
    named = len(cells) == 2 and re.fullmatch(r"\$?\\?[^\W\d](?:[0-9]|_\S{1,12})?\$?", cells[0]) and "=" not in cells[1]
    return (" = " if named else " : ").join(cells) + " ." if row[1] else ""


def _causal(cases: re.Match[str]) -> str:
    """Rewrites a LaTeX `cases` of two rows, one of them 0 for t < 0 or "otherwise", as the other and its condition.

    Other piecewise forms are left for the parser to refuse.
    """
    rows = [row.partition("&") for row in _ROW.split(cases[1]) if row.strip()]
    rest = [row for row in rows if not (row[0].strip(", \n") == "0" and re.search("t ?< ?0|otherwise", row[2]))]
    return f"{rest[0][0]}, {rest[0][2]}" if len(rows) == 2 and len(rest) == 1 else cases[0]


def _prose(match: re.Match[str]) -> str:
    """Rewrites a LaTeX text command as its words, with `UNMATH` and `MATH` round them so that they count as prose.

    A command that holds a unit, a function or a short name is left as it is.
    """
    word = match[1].strip()
    if units.is_unit(word) or word in FUNCTIONS or not _WORDY.search(match[1]):
        return match[0]
    return f"{UNMATH} {word} {MATH}"


def _stacked_fractions(text: str) -> str:
    """Puts a fraction drawn over three lines on one, and drops horizontal rules."""
    if not _RULE.search(text):
        return text
    lines = text.split("\n")
    for at, line in enumerate(lines):
        if bar := _BAR.fullmatch(line):
            over, under = lines[at - 1] if at else "", lines[at + 1] if at + 1 < len(lines) else ""
            if all(
                part.strip() and len(part) < 1000 and not re.search("[a-z]{4}|[=$]", part) for part in (over, under)
            ):
                lines[at - 1 : at + 2] = ["", "", f"{bar['before']}({over.strip()})/({under.strip()})"]
                continue
        if _RULE.fullmatch(line.strip()):
            lines[at] = ""
    return "\n".join(lines)


def _boxes(text: str) -> str:
    """Puts `BOX` and `UNBOX` round each outermost box. One that never closes keeps its brace, and cannot be parsed."""
    if "box" not in text:
        return text
    pieces, done, depth = [], 0, 0
    for match in _BOX_OR_BRACE.finditer(text):
        brace = match[0]
        if len(brace) > 2:
            pieces += [text[done : match.start()], "{" if depth else BOX]
            done, depth = match.end(), depth + 1
        elif depth and brace == "{":
            depth += 1
        elif depth and brace == "}":
            depth -= 1
            if not depth:
                pieces += [_one_line(text[done : match.start()]), UNBOX]
                done = match.end()
    return "".join(pieces) + ("{" if depth else "") + text[done:]


def _one_line(mathematics: str) -> str:
    """Joins the lines of LaTeX mathematics, except where the next line plainly starts another formula."""
    return re.sub(r"\n(?![ \t]{0,12}\\?[A-Za-z][\w{}]{0,12}(?:\(\w\))? ?=)", " ", mathematics.replace("$", " "))


def _spans(text: str) -> str:
    """Replaces the delimiters of mathematics, such as dollar signs, with `MATH` and `UNMATH`."""
    pieces, done, at = [], 0, 0
    exhausted = set()
    while match := _OPENER.search(text, at):
        opener, at = match[0], match.end()
        if opener in ("\\\\", "\\$"):
            continue
        closer = _CLOSERS.get(opener) or opener.replace("begin", "end")
        inline = opener in ("$", "`", "\\(")
        kind = closer[:8]
        end = -1 if kind in exhausted else text.find(closer, at)
        if end < 0:
            exhausted.add(kind)
        pieces.append(text[done : match.start()])
        if end < 0 or (inline and text.find("\n\n", at, end) >= 0):
            pieces.append(" ")
        else:
            edge = "" if inline else "\n"
            pieces.append(f"{edge}{MATH}{_one_line(text[at:end])}{UNMATH}{edge}")
            at = end + len(closer)
        done = at
    return "".join(pieces) + text[done:]
