"""Finds the final answer in a whole reply. It looks at the reference's names and label, never at its value."""

import re
from dataclasses import dataclass
from typing import Literal

from actors.symbolic import labels, limits, names
from actors.symbolic.labels import Label
from actors.symbolic.limits import Unreadable
from actors.symbolic.reference import Reference
from actors.symbolic.scan import Formula, scan


def _cue(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})", re.IGNORECASE)


_THINKING = re.compile(r"<(/?)(?:think|thinking|reasoning|scratchpad)>", re.IGNORECASE)
_TAG = re.compile(r"<(/?)\s?(?:final[_ ]?)?answer\s?>", re.IGNORECASE)
_NOT_ONE_FORMULA = re.compile(
    r"[\n,;:$`<>&#?\"—→⇒⟹∴]|[a-z](?<![\\a-z][a-z])(?:[a-z]|(?<=[A-Z][a-z]))|\\(?![cdt]?frac|left|right\W|cdot\b)"
    r"|\.(?![0-9])|OR|\A[-•] |\A\*|[^\x00-\u22ff]"
)
_MARKER = _cue(r"final (?:answer|result|expression|form)|answer ?(?:is|:|\n)|result ?:")
_CORRECTION = _cue(
    r"wait\b|actually|correction|corrected|correct(?:ing| \w+(?: \w+)? (?:is|:))|mistake|oops|sorry|should (?:be|read)"
    r"|scratch that|i (?:forgot|missed|misread|made an|mean|swapped|dropped)|on second|(?:is|was|s) (?:wrong|incorrect)"
    r"|no ,|redo|revised|hold on|error"
)
_RETRACTED = _cue(
    r"(?:that|this|which|it|above)(?: answer| result)?(?: is| was|['’]s) (?:wrong|incorrect|not (?:right|correct))"
)
_OR = _cue(
    r"or\b|alternatively|otherwise|(?:could|might|may) (?:also )?be|possibly|perhaps|maybe|option|another possib"
)
_IF = _cue(r"if\b|unless|depending|instead\b")
_DENIED = _cue(
    r"(?:not|n['’]t|never|rather than|instead of|unlike|as opposed to)(?: be| equal(?: to)?| simply| just| the)?(?: :)?$"
    r"|(?:might|may|would) (?:\w+ )?(?:expect|think|guess)|tempting|naive|common (?:mistake|error)|wrongly"
)
_DISOWNED = re.compile(r"(?:, which |\) )?(?:is|would be|was) (?:wrong|incorrect|not (?:right|correct|the))")
_DEFINES = _cue(r"(?:where|with|let|letting|here|defin\w+|denot\w+|in which|using|given|writing)\b")
_ASIDE = _cue(
    r"check|verif|sanity|at dc|dc (?:gain|value|limit)|(?:high|low)[- ]frequenc|for example|e\.g|special case"
    r"|in the limit|approaches|tends to|time[- ]domain|inverse laplace|steady[- ]state|consistent with|as expected"
)
_OTHER_QUANTITY = _cue(
    r"poles?\b|zeros?\b|cut-?off|corner|time constant|bandwidth|resonan|natural freq|damping|quality factor|magnitude"
    r"|phase|(?:numerator|denominator) (?:is|:)|order\b|slope|roll|gain of|passband|characteristic|note\b|valid|assum"
)
_CONCLUDES = _cue(
    r"simplif|therefore|thus|hence|finally|(?:transfer function|result|answer) (?:is|:)|becomes|we (?:get|obtain)"
)
_INTRODUCES = _cue(
    r"(?:is|be|are|equals?|gets?|gives?|giving|yields?|obtain|have|find|becomes?|to|as|by|so|thus|hence|therefore|s|or"
    r"|answer|actually|mean|read|leaves)(?: (?:just|simply|then|therefore|thus|about|approximately|exactly|,))*$|\w* ?:$"
)
_WORDS_BEFORE = _cue(
    r"(?:minus|negative(?: of)?|twice|times|plus|(?:half|inverse|reciprocal|square|root) of|(?:less|more|greater) than)$"
)
_WORDS_AFTER = re.compile(r"(?:times|plus|minus|over|divided|multiplied|squared|cubed|to the power|in parallel)\b")
_CONDITION = re.compile(r"[<>≤≥≠≪≫→∈]|\\(?:[gl]eq?|gg|ll|neq?|to|rightarrow|in|geqslant)(?![A-Za-z])")
_LONE = re.compile(r"[-\w\\{}.']*(?:\(\w\))?")
_CONNECTIVES = frozenset({",", ";", "and", "\n", "/"})
_CAUSAL = re.compile(r"t ?(?:>=?|≥|\\geq?|\\gt) ?0")


@dataclass(slots=True)
class Answer:
    text: str
    rivals: tuple[str, ...] = ()
    """Alternatives that the reply offers beside it."""
    neighbours: tuple[str, ...] = ()
    """Formulas listed with it, which are alternatives if they are complete answers and not steps towards it."""
    causal: bool = False
    """It is stated for t ≥ 0."""


@dataclass(slots=True)
class _Statement:
    formula: Formula
    label: Label | None
    gap: str
    sentence: str
    """The prose of its sentence, up to itself."""
    role: Literal["claim", "aside", "definition", "mention", "condition", "denied"]


def visible(reply: str) -> str:
    """The reply without its thinking."""
    if "<" not in reply or not (marks := list(_THINKING.finditer(reply))):
        return reply
    last = marks[-1]
    if not last[1]:
        # Thinking that never closes was cut off, unless an answer tag follows.
        tag = _TAG.search(reply, last.end())
        return reply[last.end() :] if tag else reply[: last.start()] if len(marks) == 1 else ""
    rest = reply[last.end() :]
    return rest if rest.strip() or marks[0][1] else reply[: marks[0].start()]


def final_answer(reply: str, reference: Reference) -> Answer:
    if len(reply) > limits.REPLY_LENGTH:
        raise Unreadable(f"the reply is longer than {limits.REPLY_LENGTH:,} characters")
    text = visible(reply).strip()
    if "<" in text and _TAG.search(text):
        return _tagged(text, reference)
    return _untagged(text, reference, tagged=False)


def _untagged(text: str, reference: Reference, *, tagged: bool) -> Answer:
    if not text:
        raise Unreadable("the answer is empty")
    if alone := _alone(text):
        return Answer(alone)
    return _choose(_statements(text, reference), reference, tagged=tagged)


def _alone(text: str) -> str | None:
    """A short cut for a reply that is one formula, or that ends in its only box with nothing to qualify it."""
    end = len(text.rstrip("$. \n"))
    if text.endswith("\\]"):
        end = len(text[:-2].rstrip())
    start = text.find("\\boxed{")
    if start >= 0:
        lead = text[max(0, start - 80) : start].rstrip().removesuffix("\\[").rstrip("$ \n")
        if text[end - 1 : end] != "}" or (start and lead and not lead.endswith((" is", ":"))) or _OR.search(lead):
            return None
        body = text[start + 7 : end - 1]
    else:
        body = text[:end].removeprefix("\\[").lstrip("$")
    body = body.strip()
    return body if body and not _NOT_ONE_FORMULA.search(body) and body.count("{") == body.count("}") else None


def _tagged(text: str, reference: Reference) -> Answer:
    blocks: list[tuple[int, int, int]] = []
    tags = list(_TAG.finditer(text))
    for tag, following in zip(tags, [*tags[1:], None], strict=True):
        if not tag[1] and not re.match(r"`? ?(?:tags?|block|and\b|\.\.\.)", text[tag.end() : tag.end() + 8]):
            end = following.start() if following else len(text)
            blocks.append((tag.start(), tag.end(), end))
    if not blocks:
        return _untagged(_TAG.sub(" ", text).strip(), reference, tagged=False)
    opened, start, end = blocks[-1]
    tail = _TAG.sub(" ", text[end:])
    afterwards = _statements(tail, reference) if tail.strip() else []
    if replacement := _replacement(afterwards, reference):
        return replacement
    if _RETRACTED.search(tail):
        raise Unreadable("the answer is withdrawn and nothing replaces it")
    answer = _untagged(text[start:end].strip(), reference, tagged=True)
    if afterwards and _OR.search(afterwards[0].gap) and afterwards[0].role in ("claim", "mention"):
        answer.rivals += (afterwards[0].formula.text,)
    for earlier, start, end in reversed(blocks[-limits.ALTERNATIVES : -1]):
        between = _TAG.sub(" ", text[end:opened])
        offered = _OR.search(between[-200:]) or _IF.search(between[-200:]) or len(between.split()) < 2
        if _CORRECTION.search(between) or not offered or not text[start:end].strip():
            break
        other = _untagged(text[start:end].strip(), reference, tagged=True)
        if _same_quantity(_head(other.text), _head(answer.text)):
            answer.rivals += (other.text, *other.rivals)
        elif _is_target(_head(other.text), reference) and not _is_target(_head(answer.text), reference):
            answer = other
        opened = earlier
    return answer


def _head(formula: str) -> Label | None:
    members, _ = labels.sides(formula)
    return labels.label(members[0]) if len(members) > 1 else None


def _is_target(label: Label | None, reference: Reference) -> bool:
    """The label names what was asked for, as far as the reference tells."""
    if label is None or label.particular or reference.is_equation:
        return False
    if label.argument in ("jomega", "jw", "j*omega") and "s" in reference.names:
        return False
    return label.matches(reference.label) if reference.label else label.transfer


def _same_quantity(first: Label | None, second: Label | None) -> bool:
    if first is None or second is None:
        return True
    return first.matches(second) and (first.argument == second.argument or None in (first.argument, second.argument))


def _statements(text: str, reference: Reference) -> list[_Statement]:
    found: list[_Statement] = []
    sentence, supposing = "", False
    for formula in scan(text, reference.names):
        gap = " ".join(formula.gap)
        # A line break ends a sentence only where the next line starts one, since displays interrupt sentences.
        *ended, rest = re.split(r"[.!?]\)?(?<!e\.g\.)(?<!i\.e\.)(?: |$)|(?<![:,] )\n (?=[A-Z])", gap)
        if ended:
            sentence, supposing = "", False
        sentence = " ".join(f"{sentence[-300:]} {rest}".split())
        statement = _Statement(formula, _head(formula.text), gap, sentence, "claim")
        statement.role = _role(statement, found[-1] if found and not ended else None, reference, supposing)
        if statement.role == "condition":
            subject = re.match(r"[\w\\{}]+", formula.text)
            supposing |= bool(subject) and names.spell(subject[0] if subject else "") in (reference.names | {"s"}) - {
                "t"
            }
        found.append(statement)
    return found


def _role(
    statement: _Statement, before: _Statement | None, reference: Reference, supposing: bool
) -> Literal["claim", "aside", "definition", "mention", "condition", "denied"]:
    formula, label, sentence = statement.formula, statement.label, statement.sentence
    words = " ".join(statement.gap.split()[-12:]).replace("(", "")
    members, _ = labels.sides(formula.text)
    target = _is_target(label, reference)
    if _CONDITION.search(formula.text):
        return "condition"
    if _DENIED.search(re.split("[.,;]", words)[-1]) or _DISOWNED.match(" ".join(formula.after[:6])):
        return "denied"
    if label and not target and not formula.boxed and not reference.is_equation:
        if label.name in reference.names or re.search(r"(?i)\b(?:at|if|when|for|as|setting)(?: dc)?(?: ,)?$", words):
            return "condition"
    if label and not target and label.per is None and not (reference.is_equation and label.name in reference.names):
        listed = before is not None and before.role == "definition" and _CONNECTIVES.issuperset(formula.gap)
        if listed or (_DEFINES.search(re.split("[.,;] ", words)[-1]) and not _CONCLUDES.search(words)):
            return "definition"
    if len(members) == 1 and not formula.boxed:
        starts_line = not formula.gap or formula.gap[-1] == "\n"
        ends_line = not formula.after or formula.after[0] in ("\n", ".")
        if not (starts_line and ends_line) and not _INTRODUCES.search(words):
            listed = before is not None and before.role == "claim" and _CONNECTIVES.issuperset(formula.gap)
            if not (listed and ends_line):
                return "mention"
        elif _LONE.fullmatch(formula.text) and formula.after[:1] not in ([], ["\n"], ["."], [","], [";"], ["or"]):
            if not _MARKER.search(sentence) and not re.search("[0-9]", formula.text[:2]):
                return "mention"
    value = labels.label(members[-1])
    if value and not formula.boxed and not reference.is_equation and len(members) < 3:
        # `H(s) = Vout/Vin` and a bare `H(s)` only name the quantity.
        naming = value.transfer or (value.argument is not None and len(members) == 1)
        if naming and value.name not in reference.names and (len(members) == 1 or label):
            return "mention"
    if _MARKER.search(statement.gap) and not (before and before.role == "claim" and _ASIDE.search(words)):
        return "claim"
    if supposing or (label and label.particular) or (_ASIDE.search(sentence) and not _CORRECTION.search(sentence)):
        return "aside"
    return "claim"


def _replacement(afterwards: list[_Statement], reference: Reference) -> Answer | None:
    """What a reply puts in place of an answer that it has already tagged or boxed."""
    for at, statement in enumerate(afterwards):
        if _CORRECTION.search(statement.gap) or _MARKER.search(statement.gap):
            claims = [
                later
                for later in afterwards[at:]
                if later.role == "claim"
                and not _OTHER_QUANTITY.search(later.sentence)
                and (later.label is None or reference.is_equation or _could_answer(later.label, reference))
            ]
            return _with_rivals(_last(claims, reference), afterwards, tagged=False) if claims else None
    return None


def _could_answer(label: Label, reference: Reference) -> bool:
    if reference.label:
        return _is_target(label, reference) or label.transfer or not label.conflicts(reference.label)
    return label.transfer or label.argument is not None or "s" not in reference.names


def _choose(statements: list[_Statement], reference: Reference, *, tagged: bool) -> Answer:
    boxed = [s for s in statements if s.formula.boxed and s.role in ("claim", "aside")]
    if boxed:
        chosen = _last([s for s in boxed if s.role == "claim"] or boxed, reference)
        rest = statements[_index(statements, boxed[-1]) + 1 :]
        return _replacement(rest, reference) or _with_rivals(chosen, statements, tagged=tagged)
    marked = max((at for at, s in enumerate(statements) if _MARKER.search(s.gap)), default=0)
    for pool in (statements[marked:], statements):
        for role in ("claim", "aside"):
            if candidates := [s for s in pool if s.role == role]:
                return _with_rivals(_last(candidates, reference), statements, tagged=tagged)
    # With nothing better, a formula that prose merely surrounds is the answer, if it is the only one.
    left = [s for s in statements if s.role in ("mention", "definition") or (s.role == "condition" and s.label)]
    solid = [s for s in left if not _LONE.fullmatch(s.formula.text)] or [
        s for s in left if tagged or (not s.formula.gap and re.match(r"-?[0-9]", s.formula.text))
    ]
    if not solid:
        raise Unreadable("no formula is given as the answer")
    answer = _with_rivals(solid[0], statements, tagged=tagged)
    answer.neighbours += tuple(s.formula.text for s in solid[1 : limits.ALTERNATIVES] if s.role == "mention")
    return answer


def _index(statements: list[_Statement], wanted: _Statement) -> int:
    return next(at for at, statement in enumerate(statements) if statement is wanted)


def _last(claims: list[_Statement], reference: Reference) -> _Statement:
    """The last claim, passing over those that follow a settled answer and are about something else."""
    if reference.is_equation:
        claims = [s for s in claims if "=" in s.formula.text or "Eq(" in s.formula.text] or claims
    chosen, settled = claims[0], False
    for claim in claims:
        target = _is_target(claim.label, reference)
        if settled and not target and not _MARKER.search(claim.gap):
            if claim.label and not reference.is_equation:
                named = chosen.label is not None and claim.label.matches(chosen.label) and not claim.label.argument
                fixing = _CORRECTION.search(claim.sentence) and _could_answer(claim.label, reference)
                if not (named or fixing or (claim.label.transfer and claim.label.argument in (None, "s"))):
                    continue
            elif _OTHER_QUANTITY.search(claim.sentence) and not _CORRECTION.search(claim.sentence):
                continue
        chosen = claim
        stated = _MARKER.search(claim.gap) or re.search("(?i)transfer function is", claim.sentence)
        unlabelled = claim.label is None and (bool(stated) or claim.formula.boxed)
        functional = claim.label is not None and claim.label.argument == "s" and reference.label is None
        settled = settled or target or unlabelled or (functional and bool(stated))
    return chosen


def _with_rivals(chosen: _Statement, statements: list[_Statement], *, tagged: bool) -> Answer:
    formula = chosen.formula
    if _WORDS_BEFORE.search(chosen.gap[-30:]) or _WORDS_AFTER.match(" ".join(formula.after[:3])):
        raise Unreadable(f'part of the answer is in words, beside "{formula.text[:40]}"')
    at = _index(statements, chosen)
    if all(s.role != "claim" for s in statements[at + 1 :]) and _RETRACTED.search(" ".join(formula.after[:12])):
        raise Unreadable("the answer is withdrawn and nothing replaces it")
    answer = Answer(
        formula.text, causal=any(_CAUSAL.match(s.formula.text) for s in statements[max(0, at - 1) : at + 3])
    )
    for step in (-1, 1):
        near, link = chosen, chosen.gap if step < 0 else ""
        for other in (statements[:at][::-1] if step < 0 else statements[at + 1 :])[: 4 * limits.ALTERNATIVES]:
            if step > 0:
                link += " " + other.gap
            offered = other.role == "claim" or (other.role == "mention" and bool(_OR.search(link)))
            if offered and _same_quantity(other.label, chosen.label) and not _OTHER_QUANTITY.search(link[-40:]):
                later = near if step < 0 else other
                words = link.split()
                if _CORRECTION.search(link) or (step < 0 and _MARKER.search(link)):
                    break
                both_boxed = other.formula.boxed and formula.boxed
                equal_footing = both_boxed or not formula.boxed
                conditional = _IF.search(later.sentence) or _IF.search(" ".join(later.formula.after[:2]))
                if _OR.search(link) and (len(words) < 6 or (equal_footing and _OR.search(later.sentence))):
                    answer.rivals += (other.formula.text,)
                elif (equal_footing and conditional) or (
                    _CONNECTIVES.issuperset(words) and (both_boxed or tagged or (words and not other.label))
                ):
                    answer.neighbours += (other.formula.text,)
                else:
                    break
                near, link = other, ""
            if step < 0:
                link = f"{other.gap} {link}"
    return answer


def definitions(reply: str, answer: str, reference: Reference) -> dict[str, str]:
    """The helper names that a reply defines. The first after the answer counts, or else the last before it."""
    statements = _statements(_TAG.sub("\n", visible(reply)), reference)
    squeezed = "".join(answer.split())
    at = max((at for at, s in enumerate(statements) if "".join(s.formula.text.split()) == squeezed), default=None)
    ordered = statements if at is None else statements[:at] + statements[:at:-1]
    found = {}
    for statement in ordered:
        label = statement.label
        if label and label.per is None and not label.particular and statement.role in ("definition", "claim"):
            if label.name not in ("s", "t", "omega") or statement.role == "definition":
                found[label.name] = statement.formula.text
    return found
