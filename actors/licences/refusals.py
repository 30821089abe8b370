"""Reads MATLAB's and FlexNet's messages about licences, and says whether waiting for a seat can help."""

import re
from typing import Literal

Refusal = Literal["busy", "lasting", "unexplained"]
"""Why a licence was refused: no seat for now, a cause that waiting cannot mend, or no stated cause."""
MOST_UNEXPLAINED = 5
"""The most tries when a refusal gives no cause. The same words stand for no free seat and for no licence at all."""

_ANY_REFUSAL = re.compile(
    r"Licen[sc](e Manager|ing) Error|Error checking out licen[sc]e|Unable to check ?out a licen[sc]e"
    r"|Licen[sc]e checkout failed|MATLAB:license:checkouterror|Licensing shutdown|MVM server: Licen[sc]e Error",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"Licen[sc](?:e Manager|ing) Error:? *-?(\d+)", re.IGNORECASE)
_NO_FREE_SEAT = re.compile(r"Maximum number of (simultaneous )?users|number of users already reached", re.IGNORECASE)
# All seats are taken, or a group's share of them; or the server is down or out of reach.
_BUSY = {4, 87, 194, 15, 16, 96, 97}
# No licence file, no such feature, a wrong host or user, expired, a version that is not covered, an excluded user.
_LASTING = {1, 2, 5, 8, 9, 10, 18, 21, 38, 39}


class Refused(Exception):
    """The licence server gives no seat for now. A step that raises this waits and runs again, using no attempt.

    A `busy` refusal is always worth waiting for, an `unexplained` one only a few times, and a `lasting` one never.
    """

    def __init__(self, message: str, refusal: Refusal = "busy") -> None:
        super().__init__(message)
        self.refusal = refusal

    def is_worth_waiting_after(self, tries: int) -> bool:
        return is_worth_waiting(self.refusal, tries)


def is_worth_waiting(refusal: Refusal, tries: int) -> bool:
    return refusal == "busy" or (refusal == "unexplained" and tries < MOST_UNEXPLAINED)


def refusal_in(message: str) -> Refusal | None:
    """The kind of licence refusal that a message reports, or None. Only its first licence error number counts."""
    if not _ANY_REFUSAL.search(message):
        return None
    found = _NUMBER.search(message)
    number = int(found[1]) if found else None
    if number in _LASTING:
        return "lasting"
    return "busy" if number in _BUSY or _NO_FREE_SEAT.search(message) else "unexplained"
