import asyncio
import errno
import os
import signal
import socket
import subprocess
import sys
import uuid

import psutil
import pytest

from actors.sandbox import Confinement, Sandbox, SandboxError, TooLarge, containers, installs
from tests.support.lab import running, wait_until

DOCKER = pytest.mark.parametrize("confined", ["docker"], indirect=True)


def within(confined, use, **limits):
    async def opened():
        async with Sandbox(Confinement(confined["sandbox"], confined.get("image"), **limits)) as box:
            return await use(box)

    return asyncio.run(opened())


def shell(box, script, deadline=60, **options):
    return box.exec(["bash", "-c", script], deadline=deadline, env={"PATH": "/usr/bin:/bin"}, **options)


def test_streams_status_and_files_go_in_and_out(confined):
    async def use(box):
        box.put("in/given.txt", b"given ")
        first = await shell(box, "cat in/given.txt - > out.txt; echo note > /tmp/n; echo hm >&2; exit 3", stdin=b"fed")
        second = await shell(box, "cat /tmp/n")
        return first.status, first.stderr, second.stdout, (await box.collect(100)).files

    assert within(confined, use) == (3, b"hm\n", b"note\n", {"in/given.txt": b"given ", "out.txt": b"given fed"})


def test_it_has_no_network_capabilities_or_variables_of_ours_and_cannot_write_outside(confined, monkeypatch, tmp_path):
    monkeypatch.setenv("OURS", "visible")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]} && echo connected"
        write = f"for f in /x /usr/bin/x {tmp_path}/x; do touch $f && echo $f; done"
        script = f"{connect}; echo $OURS; grep CapEff /proc/self/status; {write}"
        ran = within(confined, lambda box: shell(box, script), mounts=[tmp_path])
        assert ran.stdout.split() == [b"CapEff:", b"0" * 16]
        if confined["sandbox"] == "bubblewrap":
            assert within(confined, lambda box: shell(box, connect), network=True).stdout == b"connected\n"


def test_a_hidden_path_stays_hidden_within_a_mount(confined, tmp_path):
    for name in ("open.txt", "truths.txt", "store/reply.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    hidden = [tmp_path / "truths.txt", tmp_path / "store", tmp_path / "store/reply.txt"]
    ran = within(confined, lambda box: shell(box, f"grep -rh txt {tmp_path}"), mounts=[tmp_path], hidden=hidden)
    assert ran.stdout == b"open.txt\n"


def test_the_deadline_and_the_output_limit_end_everything(confined):
    mark = f"600.{uuid.uuid4().int}"

    async def use(box):
        late = await shell(box, f"trap '' TERM; setsid sleep {mark} & touch up; sleep {mark}", deadline=lambda: up(box))
        loud = await shell(box, "yes", output_limit=1000)
        return late.timed_out, running(mark), loud.overflowed, len(loud.stdout)

    async def up(box):
        await asyncio.to_thread(wait_until, (box.outside("workspace") / "up").exists)

    assert within(confined, use) == (True, [], True, 1000)


def test_collecting_refuses_links_that_lead_outside_and_too_much(confined, tmp_path):
    (tmp_path / "secret").write_text("secret")

    async def use(box):
        links = f"ln -s a near; ln -s $PWD/a far; ln -s {tmp_path}/secret out; ln -s {tmp_path} dir; ln -s me me"
        await shell(box, f"echo a > a; {links}; ln -s ../home up; ln -s out second")
        os.mkfifo(box.outside("workspace") / "pipe")
        with pytest.raises(TooLarge):
            await box.collect(5)
        with pytest.raises(SandboxError):
            box.put("dir/secret", b"overwritten")
        return await box.collect(6)

    files, refused, _ = within(confined, use)
    assert files == {"a": b"a\n", "far": b"a\n", "near": b"a\n"}
    assert refused == ["dir", "me", "out", "pipe", "second", "up"]


@pytest.mark.needs("bwrap")
def test_a_virtual_environment_runs_in_bubblewrap_with_its_packages():
    python = installs.find(sys.executable)
    command = [str(python), "-c", "import yaml; print(yaml.safe_load('7'))"]
    ran = within(
        {"sandbox": "bubblewrap"}, lambda box: box.exec(command, deadline=60), mounts=installs.needed_by(python)
    )
    assert ran.stdout == b"7\n"


@DOCKER
def test_the_back_ends_own_failure_is_not_the_programs(confined):
    with pytest.raises(SandboxError, match="No such image"):
        within(confined | {"image": "benchgrid-absent"}, lambda box: shell(box, "true"))


@DOCKER
def test_a_memory_hog_and_endless_forking_harm_only_their_own_sandbox(confined):
    async def alone(script):
        async with Sandbox(Confinement("docker", confined["image"], cpus=0.5, memory_mb=64, processes=32)) as box:
            return await shell(box, script)

    async def together():
        scripts = "tail /dev/zero", "exec sh -c 'while :; do sleep 600 & done'", "sleep 2; echo fine"
        return await asyncio.gather(*map(alone, scripts))

    hog, forker, neighbour = asyncio.run(together())
    assert (hog.status, hog.out_of_memory) == (137, True)
    assert b"fork" in forker.stderr
    assert (neighbour.status, neighbour.stdout, neighbour.out_of_memory) == (0, b"fine\n", False)


@DOCKER
@pytest.mark.parametrize("count", [5, pytest.param(200, marks=pytest.mark.lengthy)])
def test_containers_in_a_row_leak_no_descriptor(confined, docker_client, count):
    async def many():
        open_files = []
        for number in range(count):
            async with Sandbox(Confinement("docker", confined["image"])) as box:
                assert (await shell(box, f"echo {number}")).stdout == b"%d\n" % number
            open_files.append(psutil.Process().num_fds())
        return open_files

    open_files = asyncio.run(many())
    assert max(open_files) == open_files[0]
    assert not docker_client.containers.list(all=True, filters={"ancestor": confined["image"]})


@DOCKER
@pytest.mark.parametrize("lifetime", [3, 600], ids=["expires", "is reaped"])
def test_a_container_whose_keepers_all_died(confined, docker_client, lifetime):
    script = f"""
import asyncio
from actors.sandbox import Confinement, Sandbox
async def main():
    async with Sandbox(Confinement("docker", {confined["image"]!r}, lifetime={lifetime})) as box:
        await box.exec(["sleep", "600"], deadline=600)
asyncio.run(main())
"""

    def listed():
        return docker_client.containers.list(filters={"ancestor": confined["image"]}, ignore_removed=True)

    owner = psutil.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL)
    wait_until(listed)
    if lifetime == 600:
        containers.reap.__wrapped__()
        assert listed()
    family = [owner, *owner.children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in family:
            process.send_signal(number)
    owner.wait()
    if lifetime == 600:
        assert listed()
        containers.reap.__wrapped__()
    wait_until(lambda: not listed(), 60)


def test_a_docker_socket_that_is_closed_to_the_user_is_told_from_one_that_is_absent(monkeypatch, tmp_path):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Keine Berechtigung")

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/s")
    with pytest.raises(SandboxError, match="it does not answer"):
        containers.require(Confinement("docker"))
    monkeypatch.setattr(socket.socket, "connect", refuse)
    with pytest.raises(SandboxError, match="it is not open to this user"):
        containers.require(Confinement("docker"))
