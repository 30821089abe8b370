import getpass
import socket

import pytest

from actors.licences import lmstat, refusal_in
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


def test_a_licence_message_says_whether_waiting_can_help():
    messages = ["License Manager Error -4", "MathWorks Licensing Error 15", "License Manager Error -9", "Error -4 in x"]
    assert list(map(refusal_in, messages)) == ["busy", "busy", "lasting", None]
