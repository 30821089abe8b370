"""Counted licence seats, shared between sweeps through a folder. See docs/licences.md."""

from actors.licences.holding import Licensed
from actors.licences.ledger import Features, Ledger, default_folder, snapshot
from actors.licences.refusals import Refused, is_worth_waiting, refusal_in

__all__ = ["Features", "Ledger", "Licensed", "Refused", "default_folder", "is_worth_waiting", "refusal_in", "snapshot"]
