"""The English phrases that tell a final answer from working, remarks, alternatives and corrections."""

import re


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(phrases)})", re.IGNORECASE)


_WRONG = r"(?:wrong|incorrect|not (?:quite )?(?:right|correct))"

MARKER = _any(r"final (?:answer|result|expression|form)", r"answer ?(?:is|:|\n)", r"result ?:")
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
AT_HAND = _any(r"(?:this|our|the given|the actual) (?:circuit|network|case|problem|diagram)|as (?:drawn|shown)|here\b")
RECOVERS = _any(r"recover|for (?:very )?(?:large|small)")
OPENS_A_STEP = _any(r"(?:\w+ , )?(?:with|in the|after|at last|for (?:simplicity|clarity|convenience))\b")
QUANTITY = _any(
    r"(?:voltage|current|power|impedance|admittance|resistance|reactance|frequency|response|factor|share|drop|gain)\b"
)
FEATURE = _any(r"cut-?off|corner|bandwidth|time constant|resonan|natural freq|damping|quality factor")
ROUGHLY = _any(r"(?:approximately|roughly|about|(?:behaves|acts|looks) (?:like|as))$")
AT_A_POINT = _any(r"dc\b|frequenc(?:y|ies)\b|limit|steady[- ]state|(?:initial|final) value")
COMPLETES = _any(r"includ|account|overall|total|complete|full\b|final(?! value)|closed[- ]loop|ideal|asks|asked")
CORRECTION = _any(
    r"wait\b|actually|correction|corrected|correct(?:ing| \w+(?: \w+)? (?:is|:))|mistake|oops|sorry|no ,",
    r"(?<!state )(?<!tracking )error(?! (?:transfer|signal|function|constant))",
    r"scrap that|take (?:that|it) back|mixed up|correct myself",
    r"check\w* (?:\w+ ){0,2}(?:again|once more)|wrong (?:node|element|sign|output)|the right (?:one|answer)",
    r"should (?:be|read)|scratch that|i (?:forgot|missed|misread|made an|mean|swapped|dropped)|on second",
    rf"(?:is|was|s) {_WRONG}|redo|revis|hold on|on reflection|hmm",
    r"look\w* (?:again|closer|more)|re-?(?:read|exam|deriv|comput)",
    r"(?:complete|true|actual) (?:transfer function|answer|result) is",
    r"reconsider|rethink|not quite|nope|make that|chang(?:e|ing) my (?:answer|mind)|isn['’]t (?:right|correct)",
    r"ignore (?:that|the above)|disregard|typo|my bad|overlooked|(?:let me|to) (?:fix|correct)",
    r"(?:update|edit|erratum) ?:|apolog|(?:closer|further) (?:inspection|look|thought)|i (?:left|omitted|neglected)",
    r"(?:but|however ,) (?:this|that|it) (?:ignor|neglect|omit|miss|forg|overlook|has the wrong)",
)
CONTRAST = _any(r"but\b|however|(?:al)?though|in fact|really|strictly|more (?:precisely|accurately|likely)")
COUNTERFACTUAL = _any(
    r"if\b|were\b|had\b|when\b|for\b|approx|often|sometimes|swap|other\b|opposite|complementary|dual\b|twin|without",
    r"(?:low|high|band)-?pass|general|standard|typical|normali[sz]|neglect|ignoring|case\b|limit",
)
PRELIMINARY = _any(r"without|ignoring|neglecting|at first|initial|first (?:pass|attempt|try|guess)|naive|start")
DERIVES = _any(
    r"multipl|divid|substitut|rearrang|expand|factor|combin|clear|cancel|collect|solv|plug|insert|putting|reduc|appl",
    r"adding|includ|account|overall|total|complete|full\b|final|then\b|now\b|next\b|step\b|form\b|letting|taking|ideal",
    r"gives|giving|yield|we (?:have|find)|i get|summary|conclu|equivalent|that is|i\.e|because|since|correct|asks",
)
PART = _any(
    r"open[- ]loop|inner loop|loop gain|(?:forward|feedback) path|(?:first|second|each) stage|alone|by itself",
    r"error transfer|sensitivity|complementary",
)
NAMED_QUANTITY = _any(r"(?:impedance|admittance|reactance|current|power|confidence)s?\b")
UNFINISHED = _any(r"(?:answer|result|transfer function)(?: is ?:?| ?:)[\s*$]*\Z")
RETRACTED = _any(rf"(?<!if )(?<!case )(?:that|this|which|it|above)(?: answer| result)?(?: is| was|['’]s) {_WRONG}")
ABANDONED = _any(
    r"(?:can ?not|can['’]t) be (?:right|correct)|start over",
    r"(?:disregard|ignore|withdraw|retract) (?:this|that|my) answer",
)
OR = _any(
    r"or\b|alternatively|otherwise|(?:could|might|may) (?:also )?be|possibl|perhaps|maybe|option|another possib",
    r"versus|rule out",
)
SEVERAL = _any(
    r"(?:two|both|three|several) (?:\w+ )?(?:readings|interpretations|possibilities|cases|answers|candidates|options)",
    r"(?-i:Case|Interpretation|Reading|Possibility)\b|ambiguous|not sure (?:which|whether)|either\b",
    r"(?:possible|plausible|candidate) (?:answers|results|solutions|forms|expressions)",
    r"(?:candidates|possibilities) (?::|are)|one of (?:the following|these)",
)
UNSURE = _any(
    r"(?:can ?not|can['’]t|unable to|hard to) (?:tell|say|decide|determine) which", r"(?:not sure|unclear) which"
)
HYPOTHETICAL = _any(
    r"would\b|(?:you|we)['’]d\b|compar|for reference", r"(?:in|by) contrast|(?:of|has|matches) the (?:\w+ )?form"
)
IF = _any(r"if\b|unless|depending|instead\b")
DENIED = _any(
    r"(?:not|\w+n['’]t|never|rather than|instead of|unlike|as opposed to)(?: be| equal(?: to)?| simply| just)?(?: :)?$",
    r"(?:might|may|would) (?:\w+ )?(?:expect|think|guess)|tempting|naive|common (?:mistake|error)|wrongly",
    r"(?:previously|earlier|initially|originally) i (?:wrote|had|said|gave)(?: :)?$",
)
DISOWNED = re.compile(rf"(?:, which |\) )?(?:is|would be|was) (?:{_WRONG}|not the)|[❌✗✘]|\((?:wrong|incorrect)\)")
SUPPOSES = _any(r"(?:at|if|when|for|as|setting)(?: dc)?$")
DEFINES = _any(r"(?:where|with|let|letting|here|defin\w+|denot\w+|in which|using|given|writing)\b")
EXPLAINS = _any(r"(?:where|here|in which)\b", r"with$")
ASIDE = _any(
    r"check|verif|sanity|at dc|dc (?:gain|value|limit)|(?:high|low)[- ]frequenc|for example|e\.g|special case",
    r"in practice|for instance|as an example|(?:well )?within the|compared (?:to|with)",
    r"in the limit|approaches|tends to|time[- ]domain|inverse laplace|steady[- ]state|consistent with|as expected",
)
OTHER_QUANTITY = _any(
    r"poles?\b|zeros?\b|cut-?off|corner|time constant|bandwidth|resonan|natural freq|damping|quality factor|magnitude",
    r"phase|(?:numerator|denominator) (?:is|:)|order\b|slope|roll|gain of|passband|characteristic|note\b|valid|assum",
    r"similarly|likewise|by the way|incidentally",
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
