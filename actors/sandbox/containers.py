"""The Docker back end. Each program gets a container, which a `keeper.py` process looks after."""

import contextlib
import functools
import json
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from actors.programs import scratch
from actors.programs.run import Launch
from actors.sandbox.confinement import Confinement, RunRequest, SandboxError, mounts_for

LABEL = "benchgrid.scratch"
_OWNER = "benchgrid.owner"
_KEEPER = Path(__file__).with_name("keeper.py")
_SECONDS_TO_REMOVE = 60


def _owner() -> str:
    return f"{os.getuid()}@{socket.gethostname()}"


def _is_denied(error: BaseException | None) -> bool:
    """Whether the error arose from a `PermissionError`, which the Docker SDK wraps in several errors of its own."""
    while error and not isinstance(error, PermissionError):
        error = error.__cause__ or error.__context__
    return error is not None


@contextlib.contextmanager
def _client() -> Iterator[Any]:
    import docker

    try:
        with contextlib.closing(docker.from_env(version="auto")) as client:
            yield client
    except (docker.errors.DockerException, OSError) as error:
        cause = "it is not open to this user" if _is_denied(error) else "it does not answer"
        raise SandboxError(f"Docker cannot be used: {cause}. Start it, or set DOCKER_HOST.") from error


def require(confinement: Confinement) -> None:
    import docker

    with _client() as client:
        try:
            if confinement.image:
                client.images.get(confinement.image)
        except docker.errors.APIError:
            raise SandboxError(f"Docker has no image {confinement.image}. Build it, or `docker pull` it.") from None


@functools.cache
def reap() -> None:
    """Removes this user's containers whose sandboxes no process holds any more. It acts once in each process."""
    import docker

    with _client() as client:
        for container in client.api.containers(all=True, filters={"label": f"{_OWNER}={_owner()}"}):
            if not scratch.in_use(Path(container["Labels"][LABEL])):
                with contextlib.suppress(docker.errors.APIError):
                    client.api.remove_container(container["Id"], force=True, v=True)


def launch(confinement: Confinement, request: RunRequest) -> Launch:
    mounts = [
        {"Type": "bind", "Source": str(mount.source), "Target": str(mount.inside), "ReadOnly": not mount.writable}
        for mount in mounts_for(request, confinement.mounts, confinement.hidden)
    ]
    container = {
        "Image": confinement.image,
        "Entrypoint": ["timeout", "-s", "KILL", str(int(confinement.lifetime) + 1)],
        "Cmd": list(request.command),
        "Env": [f"{name}={value}" for name, value in request.env.items()],
        # A licence server lists the seats that it takes by this name.
        "Hostname": socket.gethostname() if confinement.network else "localhost",
        "User": f"{os.getuid()}:{os.getgid()}",
        "WorkingDir": str(request.own[0].inside),
        "Labels": {LABEL: str(request.scratch), _OWNER: _owner()},
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
        "HostConfig": {
            "Mounts": mounts,
            "NetworkMode": "default" if confinement.network else "none",
            **dict.fromkeys(("AutoRemove", "Init", "ReadonlyRootfs"), True),
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "LogConfig": {"Type": "none"},
            **dict.fromkeys(("Memory", "MemorySwap"), confinement.memory_mb * 2**20),
            "PidsLimit": confinement.processes,
            "NanoCpus": int((confinement.cpus or 0) * 1e9),
        },
    }
    # Not as an argument, which every user of the machine could read.
    env = {**os.environ, "BENCHGRID_CONTAINER": json.dumps(container)}
    return Launch(
        [sys.executable, "-P", str(_KEEPER), str(request.status_file)], env, request.scratch, _SECONDS_TO_REMOVE
    )
