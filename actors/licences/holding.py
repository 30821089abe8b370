"""Holds a lease on licence seats in a worker, for as long as the worker's programs may use them."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping, Set

from actors.programs import watchdog
from actors.programs.run import lease
from actors.resource import External


class Licensed(External):
    """A resource whose processes take licence seats. It starts those processes within a step, never in `start`."""

    def licences(self, capped: Set[str]) -> Mapping[str, int]:
        """The seats that one copy takes, by feature. `capped` names, in lower case, the features with a cap."""
        return {}

    def warm(self) -> bool:
        """Whether a process that has the seats is still alive after a step."""
        return False

    def give_way(self) -> None:
        """Ends any process that still holds seats after a step, so that they become free."""


@contextlib.contextmanager
def held(path: str, *, watched: bool) -> Iterator[threading.Event]:
    """Holds the lease at `path` during the block, as does every program that starts under a watchdog in it.

    If `watched`, losing the lease ends this process. After the block, the event tells whether the lease was lost, and
    so whether its programs may have been killed. Raises `OSError` if the lease has already ended.
    """
    descriptor, token, over, lost = watchdog.join_lease(path), lease.set(path), threading.Event(), threading.Event()
    try:
        on_loss = (lambda: os._exit(1)) if watched else lost.set
        threading.Thread(target=watchdog.watch_lease, args=[path, over, on_loss], daemon=True).start()
        yield lost
        if not watchdog.lease_stands(path):
            lost.set()
    finally:
        over.set()
        lease.reset(token)
        os.close(descriptor)
