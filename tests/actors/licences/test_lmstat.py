import contextlib
import getpass
import socket

import pytest

from actors.licences import Ledger, lmstat, refusal_in, snapshot
from tests.support.machine import outside_data

REPORT = f"""
Users of MATLAB:  (Total of 6 licenses issued;  Total of 4 licenses in use)
    {getpass.getuser()} {socket.gethostname()} /dev/pts/0 (v31) (server/27000 1), start Fri 1/30 8:44, 2 licenses
    {getpass.getuser()} elsewhere /dev/pts/0 (v31) (server/27000 2), start Fri 1/30 8:44
	1 RESERVATION for GROUP staff (server/27000)
Users of SIMULINK:  (Total of 1 license issued;  Total of 1 license in use)
Users of Free:  (Uncounted, node-locked)
"""


@pytest.mark.parametrize(("held", "reserve", "matlab"), [(2, 1, 3), (1, 1, 2), (0, 0, 2), (2, {"Matlab": 2}, 2)])
def test_our_own_seats_count_as_ours_and_a_reserve_stays_free(held, reserve, matlab):
    ledger = {"holding": [], "features": {"matlab": {"held": held}}}
    assert lmstat.poll(["echo", REPORT], ledger, reserve) == {"matlab": matlab, "simulink": 0}


def test_a_server_that_is_down_is_not_taken_for_one_without_limits():
    with pytest.raises(OSError, match="Cannot connect"):
        lmstat.poll(["echo", "Cannot connect to license server system."], {"holding": [], "features": {}}, 0)


def test_real_reports():
    reports = {path.stem: path.read_text(errors="replace") for path in outside_data("lmstat").glob("[a-z]*.txt")}
    parsed = {name: lmstat.parse(text, "user3", ["node1"]) for name, text in reports.items()}
    assert parsed["matlab_all_seats_taken_2015"] == {"matlab": (3, 3, 1), "signal_toolbox": (2, 1, 1)}
    assert parsed["one_of_three_servers_down"]["feature2"] == (144, 39, 0)
    for name, text in reports.items():
        counted = {line.split()[2][:-1].lower() for line in text.splitlines() if "issued;" in line}
        assert set(parsed[name]) == counted


@pytest.mark.parametrize(
    ("message", "refusal"),
    [
        ("License Manager Error -4", "busy"),
        ("MathWorks Licensing Error 15", "busy"),
        ("License Manager Error -9", "lasting"),
        ("Error -4 in x", None),
        ("License Manager Error -4\nLicensing error: -4,132. System Error: 2", "busy"),
        ("License checkout failed.\nMaximum number of users for Simscape reached.\nError: 2 inputs", "busy"),
        ("Unable to launch MVM server: License Error: Error checking out license", "unexplained"),
        ("Unable to launch MVM server: License Error: Licensing shutdown", "unexplained"),
        ("MathWorks Licensing Error 5201", "unexplained"),
    ],
)
def test_a_licence_message_says_whether_waiting_can_help(message, refusal):
    assert refusal_in(message) == refusal


def test_seats_that_a_node_takes_count_as_ours(tmp_path):
    with contextlib.closing(Ledger(tmp_path, "sweep", {})) as ledger:
        for _ in range(3):
            ledger.take({"matlab": 1}, "simulate", {}, "elsewhere")
        assert lmstat.poll(["echo", REPORT], snapshot(tmp_path), 0)["matlab"] == 5
