from pathlib import Path

from orchestrator import Environment, File, Outcome, Step, Task


def check(given):
    return Outcome.scored(given.reply.text.strip() == "0")


class Scripted(Environment):
    def tasks(self):
        yield Task("run", "Run tool.sh, which prints 0", files={"tool.sh": File.at(Path(__file__).parent / "tool.sh")})

    def steps(self, task):
        return [Step(check)]
