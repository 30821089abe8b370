"""Carries licence leases to cluster nodes, which cannot see the driver's ledger.

The node gets a file that its programs lock, as they would the ledger's. Its modification time says when it expires, and
the driver keeps moving that on, each time from a reading of the node's clock that was taken before. So a node that is
cut off ends its programs before the ledger, which waits longer, can give their seats to anyone else.
"""

import contextlib
import fcntl
import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from actors.licences.ledger import default_folder
from actors.programs.watchdog import RELAYED, lease_stands
from actors.workers.cluster import Cluster

SILENCE = 2.5
"""The ledger's wait before it reissues a seat that no node has confirmed free, as a multiple of a lease's length."""
_RENEW_SECONDS = 1
_RECALL_SECONDS = 0.05
_CLOSE_SECONDS = 5


def _if_free(path: Path, change: Callable[[Path], None]) -> bool:
    """Calls `change` on a lease's file unless a program holds its lock. True if it did, or if the file is gone."""
    with contextlib.suppress(FileNotFoundError), open(path) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        change(path)
    return True


def _removed_if_free(path: Path) -> bool:
    return _if_free(path, Path.unlink)


def tend(
    seconds: float, heard: float, new: Sequence[str], kept: Sequence[str], recalled: Sequence[str]
) -> tuple[float, dict[str, str], list[str]]:
    """Runs on a node: makes the `new` lease files, renews the `kept` ones, and removes `recalled` ones not in use.

    A new lease lasts `seconds` from now, and a kept one `seconds` from `heard`: the node's time as the last call gave
    it, or 0 at first. Gives the node's time, the new leases' paths by name, and the names of the removed ones.
    """
    now, folder = time.time(), default_folder() / "relayed"
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}{RELAYED}" for name in (*new, *kept, *recalled)}
    for abandoned in () if heard else folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if abandoned.stat().st_mtime < now - 3600:
                _removed_if_free(abandoned)
    for name in new:
        paths[name].touch()
    for name, since in {**dict.fromkeys(kept, heard), **dict.fromkeys(new, now)}.items():
        renew = functools.partial(os.utime, times=(now, since + seconds))
        # A lease that ran out stays so until its step has ended, which has to learn that its programs were killed.
        if name in new or lease_stands(str(paths[name])):
            with contextlib.suppress(FileNotFoundError):
                renew(paths[name])
        else:
            _if_free(paths[name], renew)
    return now, {name: str(paths[name]) for name in new}, [name for name in recalled if _removed_if_free(paths[name])]


def _touched(lease: Path) -> bool:
    try:
        os.utime(lease)
    except OSError:
        return False
    return True


class _NodeChannel(threading.Thread):
    """Keeps one node's leases up to date, on a thread, so that neither a busy driver nor a silent node delays them."""

    def __init__(self, call: Callable[..., tuple[float, dict[str, str], list[str]]], gone: Callable[[], bool]) -> None:
        super().__init__(daemon=True)
        self.lent: dict[Path, Future[str]] = {}
        self.recalled: set[Path] = set()
        self.wake = threading.Event()
        self.trouble = "it does not answer"
        self._call, self._gone = call, gone

    def run(self) -> None:
        heard = 0.0
        while not self._gone():
            self.wake.wait(_RECALL_SECONDS if self.recalled else _RENEW_SECONDS)
            self.wake.clear()
            lent, recalled = dict(self.lent), set(self.recalled)
            live = [lease for lease in lent if lease not in recalled and _touched(lease)]
            new, kept = ([lease.stem for lease in live if lent[lease].done() == done] for done in (False, True))
            if not (live or recalled):
                continue
            try:
                heard, paths, free = self._call(heard, new, kept, [lease.stem for lease in recalled])
            except OSError as error:
                self.trouble = str(error).strip().rpartition("\n")[2]
                time.sleep(_RENEW_SECONDS)
                continue
            for lease in lent:
                if lease.stem in paths:
                    lent[lease].set_result(paths[lease.stem])
                elif lease.stem in free:
                    with contextlib.suppress(OSError):
                        lease.unlink()
                    del self.lent[lease]
                    self.recalled.discard(lease)
                elif lease in recalled:
                    # A program still has it, whatever its watchdog should have done.
                    _touched(lease)
        self.lent.clear()


class Relay:
    """The driver's handle on the leases that it has lent to nodes."""

    def __init__(self, cluster: Cluster, seconds: float) -> None:
        self._cluster = cluster
        self._seconds = seconds
        self._channels: dict[str, _NodeChannel] = {}
        self._nodes: dict[Path, str] = {}
        self._closed = False

    def lend(self, lease: Path, node: str) -> Future[str]:
        """Sends a lease to a node. The future gives the lease's path there, once it has arrived."""
        if node not in self._channels or not self._channels[node].is_alive():
            self._channels[node] = _NodeChannel(
                lambda *arguments: self._cluster.call(node, tend, self._seconds, *arguments),
                lambda: self._closed or self._cluster.lost(node),
            )
            self._channels[node].start()
        self._nodes[lease], channel = node, self._channels[node]
        lent = channel.lent.setdefault(lease, Future())
        channel.wake.set()
        return lent

    def trouble(self, lease: Path) -> str:
        """Why a lease has not reached its node yet."""
        return self._channels[self._nodes[lease]].trouble

    def recall(self, lease: Path) -> None:
        """Stops renewing a lease, and frees its seats as soon as the node says that no program uses it."""
        if node := self._nodes.pop(lease, None):
            self._channels[node].recalled.add(lease)
            self._channels[node].wake.set()

    def close(self) -> None:
        for lease in list(self._nodes):
            self.recall(lease)
        deadline = time.monotonic() + _CLOSE_SECONDS
        while any(channel.lent for channel in self._channels.values()) and time.monotonic() < deadline:
            time.sleep(_RECALL_SECONDS)
        self._closed = True
