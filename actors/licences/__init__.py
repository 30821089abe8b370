"""Counts licence seats, which sweeps share through a folder called the ledger. See docs/guides/licences.md.

Plug-ins may use the names in `__all__`. The other names are for the orchestrator.
"""

from actors.licences.holding import Licensed
from actors.licences.ledger import Features as Features
from actors.licences.ledger import Ledger as Ledger
from actors.licences.ledger import default_folder as default_folder
from actors.licences.ledger import snapshot as snapshot
from actors.licences.refusals import Refused, refusal_in
from actors.licences.refusals import is_worth_waiting as is_worth_waiting

__all__ = ["Licensed", "Refused", "refusal_in"]
