"""Takes the markup of Markdown, HTML and LaTeX out of a text, and splits prose into sentences."""

import html
import re

_HTML = re.compile(r"</?(?:b|i|u|em|strong|code|p|br|div|span) ?/?>|<\|\w{1,20}\|>|</s>")
_RAISED = re.compile(r"<su([bp])>([^<>]{1,40})</su[bp]>")
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{2,5});")
_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_WRAPPERS = re.compile(r"\\(?:text(?:bf|rm|it)?|math(?:rm|bf)|mbox|operatorname)\s*\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_SPACES = re.compile(r"\\[,;:! ]|~|\\q?quad\b|\\(?:rm|bf)\b")
_MARKUP = re.compile(
    r"\\[()\[\]$]|\\(?:left|right|displaystyle)\b|[$`]|(?<![\w)*])\*++(?=\S)|(?<=[^\s*])\*++(?![\w(-])"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!approx\.)(?<!\.[a-z]\.)(?<!\\!)(?<!\d!)(?<!\bsq\.)(?<!\\right\.) +")


def without_html(text: str) -> str:
    """The text without HTML's tags for type styles and paragraphs, and with its entities written out."""
    if "<" in text:
        text = _HTML.sub(" ", _RAISED.sub(lambda found: f"{'_' if found[1] == 'b' else '^'}{{{found[2]}}}", text))
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text).replace("\xa0", " ")


def plain_text(text: str) -> str:
    """The text on one line, without emphasis, HTML, dollar signs or LaTeX's delimiters, boxes and type styles."""
    text = _WRAPPERS.sub(r" \1", _BOXED.sub(r"\1", without_html(text)))
    return " ".join(_MARKUP.sub("", _SPACES.sub(" ", text)).split())


def sentences(text: str) -> list[str]:
    """The sentences of a text, in order. A line break ends one, unless an equation carries on after it."""
    joined = re.sub(r"\n[ \t]*+&?(?=[=≈])", " ", re.sub(r"(?<=\n)[ \t]*+[-•*] +", "", text))
    return [each.strip() for line in joined.splitlines() for each in _SENTENCE_END.split(line) if each.strip()]
