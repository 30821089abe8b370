"""Tries the engine for `benchgrid doctor`, with a real start and a real calculation."""

import asyncio
import contextlib
import time
from pathlib import Path

from actors.licences import Ledger, Refused
from actors.licences.holding import held
from actors.matlab.engines import Engine
from actors.matlab.instance import Instance, StartFailed
from actors.sandbox import SandboxError

_CALCULATION = "fprintf('%d', round(det([2 1; 1 4])));"
_SIMULATION = """
new_system('smoke');
add_block('simulink/Sources/Clock', 'smoke/t'); add_block('simulink/Sinks/Terminator', 'smoke/end');
add_line('smoke', 't/1', 'end/1'); sim('smoke', 'StopTime', '1'); bdclose('smoke');
"""


async def _start_and_calculate(engine: Engine) -> str:
    began, instance = time.monotonic(), Instance(engine)
    await instance.start()
    try:
        seconds, simulink = time.monotonic() - began, engine.name == "matlab" and "SIMULINK" in engine.toolboxes
        code = _SIMULATION + _CALCULATION if simulink else _CALCULATION
        ran = await instance.run(code, engine.start_limit)
    finally:
        await instance.close()
    if not ran.output.endswith("7"):
        raise OSError(f"it starts, but a small calculation fails: {ran.error or ran.ending}")
    return f"{engine.version()} starts in {seconds:.1f} s, and {'simulates' if simulink else 'calculates'}"


def smoke_test(engine: Engine, ledger: Path) -> str:
    """Starts the engine, runs a small calculation, and gives a line that says how it went.

    The test takes its seats from the ledger, as a sweep would. If none is free, it starts nothing and says so. Raises
    `OSError` if the engine does not work.
    """
    engine.require()
    with contextlib.closing(Ledger(ledger, "doctor", {})) as seats:
        if not (lease := seats.take(engine.licences(set()), "smoke test", {})):
            return f"{engine.version()} was not started, since running sweeps have every seat"
        try:
            with held(str(lease), watched=False):
                return asyncio.run(_start_and_calculate(engine))
        except (Refused, StartFailed, SandboxError) as error:
            raise OSError(str(error)) from None
