"""Two free solvers that compute from the netlist in the prompt. They need `input: netlist` or `both`."""

import re
from typing import ClassVar

from environments.circuits.nodal import Circuit, Unsolvable, read_netlist
from orchestrator import Agent, Brief, Outcome, Output, Usage

_FREE = Usage(cost_usd=0)


class Nodal(Agent):
    """Full nodal analysis, in exact arithmetic."""

    at_dc: ClassVar[bool] = False

    def solve(self, task: Brief) -> Output | Outcome:
        found = re.search(r"(.*?)\nEach netlist line.*?```netlist\n(.*?)```", task.prompt, re.DOTALL)
        if not found:
            return Outcome.error("the prompt holds no netlist; set the environment's `input: netlist`", retry=False)
        try:
            answer = Circuit(read_netlist(found[2]), at_dc=self.at_dc).answer(found[1])
        except Unsolvable as why:
            return Outcome.failed(str(why), output=Output(usage=_FREE))
        return Output(f"<answer>{answer}</answer>", usage=_FREE)


class DcOnly(Nodal):
    """The shortcut of opening every capacitor and shorting every inductor."""

    at_dc = True
