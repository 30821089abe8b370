"""Counted licence seats, shared between sweeps through a folder. See docs/licences.md."""

from actors.licences.holding import Licensed, Refused, refusal_in
from actors.licences.ledger import Features, Ledger, default_folder, snapshot

__all__ = ["Features", "Ledger", "Licensed", "Refused", "default_folder", "refusal_in", "snapshot"]
