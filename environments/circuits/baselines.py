"""Two free solvers that compute from the netlist in the prompt. They need `input: netlist` or `both`."""

from typing import ClassVar

from environments.circuits import prompts, truths
from environments.circuits.audit import right_options
from environments.circuits.exact.algebra import Unsolvable
from environments.circuits.exact.questions import derive
from orchestrator import Agent, Brief, Outcome, Output, Usage

_FREE = Usage(cost_usd=0)


class Nodal(Agent):
    """An agent that answers by full nodal analysis, in exact arithmetic."""

    at_dc: ClassVar[bool] = False

    def solve(self, task: Brief) -> Output | Outcome:
        if not (found := prompts.question_and_netlist(task.prompt)):
            return Outcome.error("the prompt holds no netlist; set the environment's `input: netlist`", retry=False)
        question, mark, options = found[0].partition("\n\nA) ")
        try:
            derived = derive(found[1], question, at_dc=self.at_dc)
            answer = " or ".join(right_options(truths.options_in(mark + options), derived)) if mark else derived
        except Unsolvable as why:
            return Outcome.failed(str(why), output=Output(usage=_FREE))
        return Output(f"<answer>{answer}</answer>", usage=_FREE)


class DcOnly(Nodal):
    """An agent that takes the shortcut of opening every capacitor and shorting every inductor."""

    at_dc = True
