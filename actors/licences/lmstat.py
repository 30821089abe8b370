"""Asks a FlexNet server how many seats it has left, through `lmstat -a`."""

import getpass
import re
import socket
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

_SECONDS = 60
_TOTALS = re.compile(r"Total of (\d+) licenses? issued;\s+Total of (\d+) (?:[\w-]+ )*licenses? in use")
_COUNT = re.compile(r", (\d+) licenses")


class Feature(NamedTuple):
    """The server's counts of the seats of one licence feature."""

    issued: int
    in_use: int
    ours: int
    """How many of the seats in use this user has on the given hosts."""


def parse(report: str, user: str, hosts: Iterable[str]) -> dict[str, Feature]:
    """The features in a report, by lower-case name.

    Uncounted features, and those that the server reports an error for, are left out.
    """
    ours = re.compile(rf"\s+{re.escape(user)} ({'|'.join(re.escape(host.split('.')[0]) for host in hosts)})[. ]", re.I)
    features: dict[str, Feature] = {}
    for name, block in re.findall(r"^Users of (\S+):(.*?)(?=^Users of |\Z)", report, re.MULTILINE | re.DOTALL):
        if totals := _TOTALS.search(block.partition("\n")[0]):
            lines = [line for line in block.splitlines() if ours.match(line) and ", start " in line]
            counts = map(_COUNT.search, lines)
            mine = sum(int(count[1]) if count else 1 for count in counts)
            # Several servers each list their own pool of a feature.
            before = features.get(name.lower(), Feature(0, 0, 0))
            features[name.lower()] = Feature(
                before.issued + int(totals[1]), before.in_use + int(totals[2]), before.ours + mine
            )
    return features


def poll(command: Sequence[str], ledger: Mapping[str, Any], reserve: int | Mapping[str, int]) -> dict[str, int]:
    """Runs lmstat's `command`, and gives for each feature the most seats that the ledger's sweeps may hold together.

    That is what other users leave, less `reserve`. `ledger` is the result of `ledger.snapshot`. Raises `OSError` if the
    command does not run, does not answer, or lists no counted feature.
    """
    try:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"no answer within {_SECONDS} s") from None
    hosts = {socket.gethostname(), *(lease["host"] for lease in ledger["holding"])}
    if not (features := parse(ran.stdout, getpass.getuser(), hosts)):
        raise OSError("it lists no counted feature: " + (ran.stderr or ran.stdout).strip().rpartition("\n")[2][:200])
    spare = {name.lower(): count for name, count in reserve.items()} if isinstance(reserve, Mapping) else None
    caps = {}
    for name, feature in features.items():
        # The user's own desktop session is not the ledger's to give out.
        ours = min(feature.ours, ledger["features"].get(name, {}).get("held", 0))
        kept_free = spare.get(name, 0) if spare is not None else int(reserve)  # type: ignore[arg-type]
        caps[name] = max(feature.issued - kept_free - (feature.in_use - ours), 0)
    return caps
