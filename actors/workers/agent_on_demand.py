"""Holds a port for a Ray node's runtime-environment agent, and starts that agent when the first request comes.

Usage: python -I -S agent_on_demand.py PORT_FILE PROGRAM [ARG...]

A node waits until the agent has written its port to that file. The agent takes a second to start, and only a plug-in
that calls Ray with a `runtime_env` needs it. The node repeats a request that fails, so the first one is not lost.
"""

import os
import select
import socket
import sys

_PORT_FLAG = "--runtime-env-agent-port"


def _start_at_first_request(port_file: str, command: list[str]) -> None:
    flags = {name: value for name, _, value in (word.partition("=") for word in command)}
    family, *_, address = socket.getaddrinfo(flags["--node-ip-address"], flags[_PORT_FLAG], type=socket.SOCK_STREAM)[0]
    with socket.create_server(address, family=family) as server:
        port = server.getsockname()[1]
        with open(draft := f"{port_file}.draft", "w") as stream:
            stream.write(str(port))
        os.replace(draft, port_file)
        select.select([server], [], [])
    os.execv(command[0], [*command, f"{_PORT_FLAG}={port}"])


if __name__ == "__main__":
    _start_at_first_request(sys.argv[1], sys.argv[2:])
