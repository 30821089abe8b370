"""Nothing leaves the machine. Each run here has a network namespace of its own, with loopback alone."""

import ipaddress
import json
import re
import sys

import pytest

from tests.support.machine import unshared

pytestmark = [pytest.mark.slow, pytest.mark.needs("unshare", "ip", "strace")]

_ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


def traced(lab, *arguments, **options):
    """Every address that the command or its descendants bound, connected or sent to; and what it printed."""
    trace = lab.home / "trace"
    # The second address is one that a program could choose to listen on, as on a real machine.
    network = 'ip link set lo up && ip address add 192.0.2.7/32 dev lo && exec "$@"'
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-o", trace]
    ran = lab.command(*arguments, prefix=[*unshared("net"), "sh", "-c", network, "sh", *strace], **options)
    lines = [line for line in trace.read_text(errors="replace").splitlines() if "AF_NETLINK" not in line]
    return [(ipaddress.ip_address(a or b), line) for line in lines for a, b in _ADDRESS.findall(line)], ran.stdout


def outside(seen):
    return [line for address, line in seen if not (getattr(address, "ipv4_mapped", None) or address).is_loopback]


def test_the_trace_sees_an_address_that_is_not_loopback(lab):
    script = "import socket; socket.socket().connect_ex(('192.0.2.7', 9))"
    assert len(outside(traced(lab, "-c", script, program=sys.executable)[0])) == 1


def test_a_whole_run_uses_loopback_alone_and_leaves_the_home_folder_untouched(lab):
    lab.command("init")
    seen, printed = traced(lab, "run", "quickstart.yaml", "--json")
    assert json.loads(printed)["mlflow_up_to_date"]
    assert any("bind(" in line for _, line in seen)
    assert outside(seen) == []
    assert [path.name for path in lab.home.iterdir()] == ["trace"]


def test_ray_refuses_a_client_without_the_token_even_if_it_was_imported_first(lab):
    lab.write(
        "client.py",
        """
        import os, ray, subprocess, sys
        from actors.workers.embedded import embedded_ray

        if sys.argv[1:]:
            try:
                ray._raylet.GcsClient(address=sys.argv[1]).get_all_node_info(timeout=30)
                print("accepted")
            except Exception as error:
                print("refused" if "Authentication" in repr(error) else repr(error))
        else:
            with embedded_ray():
                for stranger in ({"RAY_AUTH_MODE": "disabled"}, {"RAY_AUTH_TOKEN": "wrong"}, {}):
                    address = ray.get_runtime_context().gcs_address
                    once = {"RAY_py_gcs_connect_timeout_s": "2"}
                    subprocess.run([sys.executable, __file__, address], env=os.environ | stranger | once)
        """,
    )
    seen, printed = traced(lab, "client.py", program=sys.executable)
    assert [line for line in printed.splitlines() if line.isalpha()] == ["refused", "refused", "accepted"]
    assert outside(seen) == []


def test_a_plug_in_can_call_ray_with_a_runtime_env_though_its_agent_starts_only_then(lab):
    lab.write(
        "client.py",
        """
        import os, psutil, ray
        from actors.workers.embedded import embedded_ray

        def holders():
            return sum("agent_on_demand" in " ".join(each.cmdline()[:4]) for each in psutil.Process().children(True))

        with embedded_ray():
            before = holders()
            ask = ray.remote(lambda: os.environ["COLOUR"]).options(runtime_env={"env_vars": {"COLOUR": "red"}})
            print(before, ray.get(ask.remote()), holders())
        """,
    )
    seen, printed = traced(lab, "client.py", program=sys.executable)
    assert printed.splitlines()[-1] == "1 red 0"
    assert outside(seen) == []
