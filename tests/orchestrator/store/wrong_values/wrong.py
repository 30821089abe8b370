from orchestrator import Agent, Environment, Outcome, Output, Step, Task, Usage


class Careless(Agent):
    def solve(self, task):
        return Output(task.id, usage=Usage(cost_usd={"a": float("nan"), "b": 1, "c": 0}[task.id]))


def check(given):
    return Outcome("scored", score=7.0 if given.reply.text == "b" else 1.0)


class Wrong(Environment):
    def tasks(self):
        return [Task(name, "") for name in "abc"]

    def steps(self, task):
        return [Step(check)]
