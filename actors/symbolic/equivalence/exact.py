"""Compares rational functions by evaluating them exactly, modulo a large prime.

Values that differ prove that the functions differ. Different functions of degree d agree at a random point with
probability at most d / 10^18. Pi and e are transcendental, so they can be treated as further symbols.
"""

from functools import lru_cache
from hashlib import blake2b

from actors.symbolic.parsing.tree import Expression, Node

PRIME = 1025447882905866773
"""The first modulus to try. It is 5 modulo 8, which makes 2 a non-residue and so gives a square root of -1 for j."""
_ATTEMPTS = 3
_LARGE = 2**400
"""The size at which a product is reduced modulo the prime. Reducing costs more than multiplying."""
_MOST_NAMES = 4096


def _digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=16).digest())


class Point(dict[str | int, int]):
    """A pseudo-random value modulo `prime` for every name, which is made from the name and the seed when looked up.

    The name `j` is a square root of -1, and an integer key stands for itself.
    """

    def __init__(self, prime: int, seed: str) -> None:
        self.prime = prime
        self.seed = seed
        self["j"] = pow(2, (prime - 1) // 4, prime)

    def __missing__(self, name: str | int) -> int:
        value = name if isinstance(name, int) else _digest(f"{self.seed} {name}") % self.prime
        if len(self) < _MOST_NAMES:
            self[name] = value
        return value


FIRST_POINT = Point(PRIME, "")


def _is_prime(number: int) -> bool:
    """Whether a number that is 5 modulo 8 is prime, by the Miller-Rabin test. The result is exact below 3e18."""
    odd = (number - 1) // 4
    for base in (2, 3, 5, 7, 11, 13, 17, 19, 23):
        power = pow(base, odd, number)
        if power != 1 and number - 1 not in (power, power * power % number):
            return False
    return True


@lru_cache(maxsize=1024)
def _prime(index: int) -> int:
    candidate = (_digest(str(index)) % 2**56 + 2**56) * 8 + 5
    while not _is_prime(candidate):
        candidate += 8
    return candidate


def point_for(*trees: Node, attempt: int) -> Point:
    """A point, with its prime, chosen by a hash of the trees and `attempt`, so that no fixed value is a blind spot."""
    seed = _digest(f"{attempt} {trees}")
    return Point(_prime(seed % 1024), str(seed))


def evaluate(node: Node, point: Point, prime: int) -> tuple[int, int]:
    """A rational tree's value at the point, as a numerator and a denominator modulo `prime`.

    Keeping them apart saves a modular inverse at each division. Raises `ZeroDivisionError` if a divisor is zero there.
    """
    if type(node) is not tuple:
        return (point[node] if type(node) is str else node % prime), 1
    tag = node[0]
    if tag == "*":
        top = bottom = 1
        for factor in node[1]:
            if type(factor) is str:
                top *= point[factor]
            elif type(factor) is int:
                top *= factor
            else:
                a, b = evaluate(factor, point, prime)
                top *= a
                if b != 1:
                    bottom = bottom * b % prime
            if top > _LARGE:
                top %= prime
        for factor in node[2]:
            a, b = (point[factor], 1) if type(factor) is str else evaluate(factor, point, prime)
            if not a:
                raise ZeroDivisionError
            bottom = a if bottom == 1 else bottom * a % prime
            if b != 1:
                top = top * b % prime
        return top % prime, bottom
    if tag == "+":
        whole, top, bottom = 0, 0, 1
        for terms in (node[2], node[1]):
            whole, top = -whole, -top
            for term in terms:
                if type(term) is str:
                    whole += point[term]
                elif type(term) is int:
                    whole += term
                elif type(term[1]) is tuple and term[0] == "*":
                    a = 1
                    for name in term[1]:
                        a *= point[name]
                    whole += a
                else:
                    a, b = evaluate(term, point, prime)
                    if b == 1:
                        whole += a
                    else:
                        top = (top * b + a * bottom) % prime
                        bottom = bottom * b % prime
        return (top + whole * bottom) % prime, bottom
    if tag == "^":
        top, bottom = evaluate(node[1], point, prime)
        if node[2] < 0:
            if not top:
                raise ZeroDivisionError
            top, bottom = bottom, top
        return pow(top, abs(node[2]), prime), 1 if bottom == 1 else pow(bottom, abs(node[2]), prime)
    if tag == "decimal":
        scale = pow(10, abs(node[2]), prime)
        return (node[1] * scale % prime, 1) if node[2] >= 0 else (node[1] % prime, scale)
    return 1, 1


def sign_between(left: int, right: int, prime: int) -> int:
    """Compares two integers modulo the prime: 1 if equal, -1 if opposite, otherwise 0."""
    left, right = left % prime, right % prime
    return 1 if left == right else -1 if left + right == prime else 0


def ratio(reference: Expression, answer: Expression) -> int:
    """Compares two rational formulas: 1 if equal, -1 if opposite, otherwise 0. This is not their quotient.

    Raises `ZeroDivisionError` if they divide by zero at the points that are tried.
    """
    found = None
    for attempt in range(_ATTEMPTS + 1):
        point = point_for(reference.tree, answer.tree, attempt=attempt) if attempt else FIRST_POINT
        prime = point.prime
        try:
            a, b = evaluate(reference.tree, point, prime)
            c, d = evaluate(answer.tree, point, prime)
        except ZeroDivisionError:
            continue
        sign = sign_between(a * d, c * b, prime)
        # A large constant can be a multiple of the first prime, so agreement then needs a second one.
        if not sign or attempt or (reference.plain and answer.plain):
            return sign if found in (None, sign) or sign == -1 else 0
        found = sign
    raise ZeroDivisionError


def is_defined(expression: Expression) -> bool:
    """Whether a rational formula has a value: it does not divide by something that is always zero."""
    try:
        ratio(expression, Expression(0, frozenset(), rational=True, plain=True))
    except ZeroDivisionError:
        return False
    return True
