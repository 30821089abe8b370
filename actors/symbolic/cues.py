"""The English phrases that tell a final answer from working, remarks, alternatives and corrections."""

import re


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(phrases)})", re.IGNORECASE)


_WRONG = r"(?:wrong|incorrect|not (?:quite )?(?:right|correct))"

MARKER = _any(r"final (?:answer|result|expression|form)", r"answer ?(?:is|:|\n)", r"result ?:")
CORRECTION = _any(
    r"wait\b|actually|correction|corrected|correct(?:ing| \w+(?: \w+)? (?:is|:))|mistake|oops|sorry|error|no ,",
    r"should (?:be|read)|scratch that|i (?:forgot|missed|misread|made an|mean|swapped|dropped)|on second",
    rf"(?:is|was|s) {_WRONG}|redo|revis|hold on|on reflection|hmm",
    r"look\w* (?:again|closer|more)|re-?(?:read|exam|deriv|comput)",
    r"ignore (?:that|the above)|disregard|typo|my bad|overlooked|(?:let me|to) (?:fix|correct)",
)
UNFINISHED = _any(r"(?:answer|result|transfer function)(?: is ?:?| ?:)[\s*$]*\Z")
RETRACTED = _any(rf"(?:that|this|which|it|above)(?: answer| result)?(?: is| was|['’]s) {_WRONG}")
OR = _any(r"or\b|alternatively|otherwise|(?:could|might|may) (?:also )?be|possibl|perhaps|maybe|option|another possib")
SEVERAL = _any(
    r"(?:two|both|three|several) (?:\w+ )?(?:readings|interpretations|possibilities|cases|answers|candidates|options)",
    r"(?-i:Case|Interpretation|Reading|Possibility)\b|ambiguous|not sure (?:which|whether)|either\b",
)
HYPOTHETICAL = _any(r"would\b|compar|for reference|(?:in|by) contrast|(?:of|has|matches) the (?:\w+ )?form")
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
    r"simplif|therefore|thus|hence|finally|(?:transfer function|result|answer) (?:is|:)|becomes|we (?:get|obtain)|so\b"
)
INTRODUCES = _any(
    r"(?:is|be|are|equals?|gets?|gives?|giving|yields?|yielding|obtain|have|find|becomes?|so|thus|hence|therefore|s|or"
    r"|answer|actually|mean|read|leaves|leaving|but|into|given by|(?:up|left) with|arrive at|(?:written|expressed) as"
    r"|(?:simplif|reduc|equal|lead|evaluat|collaps|correct)\w*(?: \w+)? to|(?:out|down) (?:to|as)|results in|say)"
    r"(?: (?:just|simply|then|therefore|thus|about|approximately|roughly|exactly|actually|really|,))*$",
    r"\w* ?:$",
)
ARITHMETIC_BEFORE = _any(
    r"(?:minus|negative(?: of)?|twice|times|plus|(?:half|inverse|reciprocal|square|root) of)$",
    r"(?:(?:less|more|greater) than|proportional to|divided by|multiplied by|over)$",
)
ARITHMETIC_AFTER = re.compile(
    r"(?:times|plus|minus|over|divided|multiplied|squared|cubed|to the power|in parallel|if \w+ else)\b"
)
