"""The English phrases that tell a final answer from working, remarks, alternatives and corrections."""

import re


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(phrases)})", re.IGNORECASE)


_WRONG = r"(?:wrong|incorrect|not (?:quite )?(?:right|correct))"

MARKER = _any(r"final (?:answer|result|expression|form)", r"answer ?(?:is|:|\n)", r"result ?:", r"final ?:")
ANNOUNCES = _any(
    r"(?:final (?:answer|result|expression|form)|answer)(?: is)?[\s:]*(?:the (?:\w+ ){1,3}is[\s:]*)?$",
)
THE_ANSWER = _any(
    r"(?:\S+ )*(?:answer|result|expression|form|formula|solution|equation|transfer function|ratio|product|quotient)",
    r"(?:(?:overall|total|voltage|closed-loop|net|resulting|required|correct|simplified) )*(?:gain|function|value)",
)
QUALIFIES = re.compile(
    r"(?:\w+ , |(?:so|and|but|note that|note :) )?\(?(?:if|for|with|without|when|whenever|at"
    r"|as an?(?! result| consequence)|after(?! \w+ing| \w+tion)"
    r"|under|near|(?:well |far )?(?:above|below|beyond)|in (?:the(?! end)|decibels|db)|numerically"
    r"|neglecting|ignoring|swapping|exchanging|removing|interchanging"
    r"|reversing|shorting|setting|assuming|choosing)\b",
    re.IGNORECASE,
)
AT_HAND = _any(r"(?:this|our|the given|the actual) (?:circuit|network|case|problem|diagram)")
RECOVERS = _any(r"recover|for (?:very )?(?:large|small)")
OPENS_A_STEP = _any(r"(?:\w+ , )?(?:with|in the|after|at last|for (?:simplicity|clarity|convenience))\b")
QUANTITY = _any(
    r"(?:voltage|current|power|impedance|admittance|resistance|reactance|frequency|response|factor|share|drop|gain)\b"
)
FEATURE = _any(r"cut-?off|corner|bandwidth|time constant|resonan|natural freq|damping|quality factor")
AT_A_POINT = _any(r"dc\b|frequenc(?:y|ies)\b|limit|steady[- ]state|(?:initial|final) value")
COMPLETES = _any(r"includ|overall|total|complete|closed[- ]loop|ideal")
CORRECTION = _any(
    r"wait\b|actually|correction|corrected|correct(?:ing| \w+(?: \w+)? (?:is|:))|mistake|oops|sorry|no ?,",
    r"(?:my|an?|sign|algebra|arithmetic) error(?! (?:transfer|signal|function|constant|of))",
    r"scrap that|take (?:that|it) back|mixed up|correct myself",
    r"check\w* (?:\w+ ){0,2}(?:again|once more)|wrong (?:node|element|sign|output)|the right (?:one|answer)",
    r"should (?:be|read)|i (?:forgot|missed|misread|made an|mean|swapped|dropped)|on second",
    rf"(?:is|was|s) {_WRONG}|redo|hold on|on reflection|hmm",
    r"re-?(?:read|exam|deriv|comput)",
    r"(?:complete|true|actual) (?:transfer function|answer|result) is",
    r"reconsider|not quite|nope|make that|chang(?:e|ing) my (?:answer|mind)|isn['’]t (?:right|correct)",
    r"disregard|my bad|overlooked|(?:let me|to) (?:fix|correct)",
    r"(?:update|edit|erratum) ?:|apolog|(?:closer|further) (?:inspection|look|thought)|i (?:left|omitted|neglected)",
    r"(?:but|however ,) (?:this|that|it) (?:ignor|neglect|omit|miss|forg|overlook|has the wrong)",
)
CONTRAST = _any(r"but\b|however|(?:al)?though|in fact|strictly|more (?:precisely|accurately|likely)")
COUNTERFACTUAL = _any(
    r"if\b|were\b|when\b|for\b|approx|other\b|without|(?:low|high|band)-?pass|general|standard|neglect|case\b|limit"
)
PRELIMINARY = _any(r"without|ignoring|neglecting|first (?:pass|attempt|try|guess)")
DERIVES = _any(
    r"multipl|divid|substitut|rearrang|expand|factor|combin|cancel|collect|solv|plug|reduc|appl",
    r"includ|overall|total|final|then\b|now\b|form\b|ideal|gives|giving|yield|we (?:have|find)|equivalent|since",
)
PART = _any(r"open[- ]loop|loop gain|(?:first|second|each) stage|alone|by itself|complementary")
NAMED_QUANTITY = _any(r"(?:impedance|admittance|reactance|current|power)s?\b")
UNFINISHED = _any(r"(?:answer|result|transfer function)(?: is ?:?| ?:)[\s*$]*\Z")
DANGLING = re.compile(
    r" (?:the|an|and|or|but|of|to|is|are|we|that|which|where|whether|because|since|then|by|with|from|let me):?\Z"
)
STARTS_WORKING = _any(r"(?:first|let['’]?s|let (?:me|us)|step 1|to (?:find|solve|determine|calculate)|we need)\b")
PUTS_RIGHT = _any(r"(?:it['’]s|it is(?: actually)?|(?:it|that|this) should be|make that|i (?:get|meant?)|correction:) ")
APPRAISAL = _any(r"(?:\w+ly |indeed |still |all )?(?:not |in)?(?:correct|right|wrong|fine|consistent)\b")
THEREFORE = _any(r"(?:so|therefore|thus|hence)\b,?")
CASE = re.compile(r"(For|With|Assuming|Across|When|Case|Option|Answer(?= #?\d)) ")
ANOTHER_CASE = re.compile(
    r"(?:^|[.,;(] ?)(?:or|if|unless)\b|\bor\W{0,9}(?:\w{1,9} ?= ?)?$"
    r"|\b(?:alternatively|otherwise|possibly|perhaps|maybe|(?:could|might|may) also be|option [B2]:)",
    re.IGNORECASE,
)
RETRACTED = _any(rf"(?<!if )(?<!case )(?:that|this|which|it|above)(?: answer| result)?(?: is| was|['’]s) {_WRONG}")
OR = _any(
    r"or\b|alternatively|otherwise|(?:could|might|may) (?:also )?be|possibl|perhaps|maybe|option|another possib",
    r"versus|rule out",
)
SEVERAL = _any(
    r"(?:two|both|three|several) (?:\w+ )?(?:readings|interpretations|possibilities|cases|answers|candidates|options)",
    r"(?-i:Case|Interpretation|Reading|Possibility)\b|ambiguous|not sure (?:which|whether)|either\b",
    r"(?:possible|plausible|candidate) (?:answers|results|solutions|forms|expressions)",
    r"one of (?:the following|these)",
)
UNSURE = _any(
    r"(?:can ?not|can['’]t|unable to|hard to) (?:tell|say|decide|determine) which", r"(?:not sure|unclear) which"
)
HYPOTHETICAL = _any(r"would\b|(?:you|we)['’]d\b|compar")
IF = _any(r"if\b|unless|depending|instead\b")
DENIED = _any(
    r"(?:not|\w+n['’]t|never|rather than|instead of|unlike|as opposed to)(?: be| equal(?: to)?| simply| just)?(?: :)?$",
    r"(?:might|may|would) (?:\w+ )?(?:expect|think|guess)|tempting|common (?:mistake|error)",
    r"(?:previously|earlier|initially|originally) i (?:wrote|had|said|gave)(?: :)?$",
)
DISOWNED = re.compile(rf"(?:, which |\) )?(?:is|would be|was) (?:{_WRONG}|not the)|[❌✗✘]|\((?:wrong|incorrect)\)")
SUPPOSES = _any(r"(?:at|if|when|for|as|setting)(?: dc)?$")
DEFINES = _any(r"(?:where|with|let|letting|here|defin\w+|denot\w+|in which|using|given|writing)\b")
EXPLAINS = _any(r"(?:where|here|in which)\b", r"with$")
ASIDE = _any(
    r"check|verif|at dc|dc (?:gain|value|limit)|(?:high|low)[- ]frequenc|for example|in practice",
    r"(?:well )?within the|in the limit|approaches|time[- ]domain|inverse laplace|steady[- ]state",
)
OTHER_QUANTITY = _any(
    r"poles?\b|zeros?\b|cut-?off|corner|time constant|bandwidth|resonan|natural freq|damping|quality factor|magnitude",
    r"phase|(?:numerator|denominator) (?:is|:)|gain of|characteristic|note\b|assum|similarly",
)
CONCLUDES = _any(
    r"simplif|therefore|thus|hence|finally|(?:transfer function|result|answer) (?:is|:)|becomes|we (?:get|obtain)|so\b"
)
INTRODUCES = _any(
    r"(?:is|be|are|equals?|gets?|gives?|giving|yields?|yielding|obtain|have|find|becomes?|so|thus|hence|therefore|s|or"
    r"|answer|actually|mean|read|leaves|leaving|but|into|given by|(?:up|left) with|arrive at|(?:written|expressed) as"
    r"|(?:simplif|reduc|equal|lead|evaluat|collaps|correct)\w*(?: \w+)? to|(?:out|down) (?:to|as)|results in|say"
    r"|make that|answer to|dissipates|delivers|absorbs|reads|draws|carries|stores)"
    r"(?: (?:just|simply|then|therefore|thus|about|approximately|roughly|exactly|actually|really|,))*$",
)
ARITHMETIC_BEFORE = _any(
    r"(?:minus|negative(?: of)?|twice|times|plus|(?:half|inverse|reciprocal|square|root) of)$",
    r"(?:(?:less|more|greater) than|at (?:least|most)|proportional to|divided by|multiplied by|over)$",
)
ARITHMETIC_AFTER = re.compile(
    r"(?:times|plus|minus|divided|multiplied|squared|cubed|to the power|in parallel|if \w+ else)\b"
    r"|over\b(?! (?:all|(?:the|a|this) (?:\w+ ){0,2}(?:range|band|spectrum|interval)))"
    r"|, (?:all |then )?(?:multiplied|divided|scaled) by"
)
NEGATED_AFTER = re.compile(r"(?:, )?\(?(?:but )?with (?:a|the) (?:minus|negative|opposite) sign")

_OPENS_WITH_RETRACTION = re.compile(
    rf"(?:\W|\b(?:but|however|and|so|though)\b){{0,24}}(?:(?:that|this|which|it|the above)(?: answer| result| value)?"
    rf"(?: is| was|['’]s)(?: actually| clearly)? {_WRONG}|(?:that|this) isn['’]t (?:right|correct))",
    re.IGNORECASE,
)
SECOND_THOUGHT = _any(
    r"(?:no(?= ?[,.!—-])|(?<!to )wait|actually|hmm+|oops|sorry|correction|hold on|on reflection)\b",
    r"(?:on second thoughts?|i think)\b",
)
_GIVES_UP = _any(
    r"(?:that|this|it) (?:can ?not|can['’]t) be (?:right|correct)|start over",
    r"(?:scratch|scrap) that|take (?:that|it) back",
    r"(?:disregard|ignore|withdraw|retract) (?:this|that|my|the above|the previous)(?: answer| result|[.,;!])",
    rf"my (?:\w+ )?answer (?:above )?(?:is|was) {_WRONG}|i made an? (?:\w+ )?(?:mistake|error)|let me redo",
)


def withdraws(prose: str) -> bool:
    """Whether the prose that follows an answer takes it back.

    "That is wrong" does so only directly after the answer, or after a word such as "wait". Further on it is about
    something else, such as another option.
    """
    if _OPENS_WITH_RETRACTION.match(prose):
        return True
    if any(_OPENS_WITH_RETRACTION.match(prose, word.end()) for word in SECOND_THOUGHT.finditer(prose)):
        return True
    return any(
        not re.search(r"(?i)\b(?:if|unless|whether|case) $", prose[max(0, words.start() - 9) : words.start()])
        for words in _GIVES_UP.finditer(prose)
    )
