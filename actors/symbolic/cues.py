"""The English phrases that tell a final answer from working, remarks, alternatives and corrections."""

import re


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(phrases)})", re.IGNORECASE)


_WRONG = r"(?:wrong|incorrect|not (?:quite )?(?:right|correct))"

MARKER = _any(r"final (?:answer|result|expression|form)", r"answer ?(?:is|:|\n)", r"result ?:")
CORRECTION = _any(
    r"wait\b|actually|correction|corrected|correct(?:ing| \w+(?: \w+)? (?:is|:))|mistake|oops|sorry|error|no ,",
    r"should (?:be|read)|scratch that|i (?:forgot|missed|misread|made an|mean|swapped|dropped)|on second",
    rf"(?:is|was|s) {_WRONG}|redo|revised|hold on",
)
RETRACTED = _any(rf"(?:that|this|which|it|above)(?: answer| result)?(?: is| was|['’]s) {_WRONG}")
OR = _any(r"or\b|alternatively|otherwise|(?:could|might|may) (?:also )?be|possibl|perhaps|maybe|option|another possib")
IF = _any(r"if\b|unless|depending|instead\b")
DENIED = _any(
    r"(?:not|\w+n['’]t|never|rather than|instead of|unlike|as opposed to)(?: be| equal(?: to)?| simply| just)?(?: :)?$",
    r"(?:might|may|would) (?:\w+ )?(?:expect|think|guess)|tempting|naive|common (?:mistake|error)|wrongly",
)
DISOWNED = re.compile(rf"(?:, which |\) )?(?:is|would be|was) (?:{_WRONG}|not the)")
SUPPOSES = _any(r"(?:at|if|when|for|as|setting)(?: dc)?$")
DEFINES = _any(r"(?:where|with|let|letting|here|defin\w+|denot\w+|in which|using|given|writing)\b")
ASIDE = _any(
    r"check|verif|sanity|at dc|dc (?:gain|value|limit)|(?:high|low)[- ]frequenc|for example|e\.g|special case",
    r"in the limit|approaches|tends to|time[- ]domain|inverse laplace|steady[- ]state|consistent with|as expected",
)
OTHER_QUANTITY = _any(
    r"poles?\b|zeros?\b|cut-?off|corner|time constant|bandwidth|resonan|natural freq|damping|quality factor|magnitude",
    r"phase|(?:numerator|denominator) (?:is|:)|order\b|slope|roll|gain of|passband|characteristic|note\b|valid|assum",
)
CONCLUDES = _any(
    r"simplif|therefore|thus|hence|finally|(?:transfer function|result|answer) (?:is|:)|becomes|we (?:get|obtain)"
)
INTRODUCES = _any(
    r"(?:is|be|are|equals?|gets?|gives?|giving|yields?|obtain|have|find|becomes?|to|as|by|so|thus|hence|therefore|s|or"
    r"|answer|actually|mean|read|leaves|but)"
    r"(?: (?:just|simply|then|therefore|thus|about|approximately|exactly|,))*$",
    r"\w* ?:$",
)
ARITHMETIC_BEFORE = _any(
    r"(?:minus|negative(?: of)?|twice|times|plus|(?:half|inverse|reciprocal|square|root) of)$",
    r"(?:(?:less|more|greater) than|proportional to|divided by|multiplied by|over)$",
)
ARITHMETIC_AFTER = re.compile(r"(?:times|plus|minus|over|divided|multiplied|squared|cubed|to the power|in parallel)\b")
