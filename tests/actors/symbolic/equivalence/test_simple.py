"""The short cut for simple formulas must give the verdict that the parser gives, or none."""

import json
import random
from pathlib import Path

from actors.symbolic import check, checker
from actors.symbolic.equivalence import exact, simple
from actors.symbolic.parsing.lexer import lexicon
from actors.symbolic.parsing.parser import parse

PAIRS = Path(__file__).parents[1] / "data" / "speed_pairs.jsonl"
PIECES = [
    *("R1", "C_{1}", "V₁", "y_1", "s", "2", "12", "100", "0", "E1", "H1"),
    *(
        "+",
        " - ",
        "-",
        "*",
        "·",
        " ",
        "/",
        "^2",
        "**3",
        "²",
        "^{2}",
        "(",
        ")",
        r"\left(",
        r"\right)",
        r"\frac{",
        "}{",
        "}",
    ),
]


def formula(draw, depth):
    if depth == 0:
        return draw.choice(PIECES[:7]) + draw.choice(["", "", "", "^2", "²"])
    first, second = formula(draw, depth - 1), formula(draw, draw.randrange(depth))
    shapes = ["A + B", "A-B", "A*B", "A B", "A/B", "(A)/(B)", "(A)(B)", "(A)^2 B", "A (B)", "-A*B", "A/(B)**2"]
    shape = draw.choice([*shapes, r"\frac{A}{B}", r"A \left(B\right)", r"2\frac{A}{B}"])
    return shape.replace("A", first).replace("B", second)


def pairs(count):
    draw = random.Random(0)
    for _ in range(count):
        text = formula(draw, draw.randrange(1, 4))
        if draw.random() < 0.4:
            at = draw.randrange(len(text))
            text = text[:at] + draw.choice(PIECES) + text[at + draw.randrange(2) :]
        yield "R1*C1*V1*y1*s", text
        yield text, text


def test_the_short_cut_gives_the_parsers_verdict(monkeypatch):
    rows = [json.loads(line) for line in PAIRS.read_text(encoding="utf-8").splitlines()[::10]]
    tried = [*pairs(1500), *((row["reference"], row["answer"]) for row in rows)]
    quick = {pair: verdict for pair in tried if (verdict := checker._short_cut(*pair))}
    assert len(quick) > 500
    monkeypatch.setattr(checker, "_short_cut", lambda reference, reply: None)
    assert {pair: check(*pair) for pair in quick} == quick


def test_the_short_cut_evaluates_as_the_parser_does():
    for _, text in pairs(1500):
        if value := simple.evaluate(text):
            parsed = parse(text, lexicon(frozenset(value.names)))
            top, bottom = exact.evaluate(parsed.tree, exact.FIRST_POINT, exact.PRIME)
            assert (top * value.bottom - bottom * value.top) % exact.PRIME == 0, text
            assert parsed.names == value.names, text
