from orchestrator import Agent, InputPath, Output, Usage


class Mine(Agent):
    """Its key hashes this file to the byte."""

    kit: InputPath

    def solve(self, task):
        return Output("0", usage=Usage(cost_usd=2))
