import os
import subprocess
import sys

import pytest

LONG_CALL = """
import os, re, time
from actors import clock

clock.now()
os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
began = time.monotonic()
re.fullmatch("(a+)+", "a" * LENGTH + "b")  # No other thread of this process can run meanwhile.
print(time.monotonic() - began, clock.suspended())
"""


@pytest.mark.slow
def test_waiting_for_a_core_during_a_long_call_is_no_suspension():
    def on_one_core():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    def start(code):
        return subprocess.Popen([sys.executable, "-c", code], preexec_fn=on_one_core, stdout=subprocess.PIPE)

    with start(LONG_CALL.replace("LENGTH", "25")) as call:
        rival = f"import os, time\nwhile os.sched_getscheduler({call.pid}) != os.SCHED_IDLE: time.sleep(0.01)\n"
        with start(rival + "end = time.monotonic() + 5\nwhile time.monotonic() < end: pass") as busy:
            seconds, suspended = map(float, call.stdout.read().split())
            busy.kill()
    assert seconds > 4 and suspended == 0
