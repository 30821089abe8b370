"""Grades code: a program that is built round the reply has to run to its end, in a sandbox."""

import re
import secrets

from markdown_it import MarkdownIt

from actors.sandbox import SandboxRunner
from actors.symbolic import without_thinking
from environments.graders import answers, templates
from orchestrator import Inputs, Outcome

_LONGEST_ERROR = 300
_MARK_AFTER_WORDS = re.compile(r"(?<=[A-Za-z][:.>]) *(?=```\w+ *$)", re.MULTILINE)
_MARK_AFTER_CODE = re.compile(r"(?<=[^\s`])(?=```\s*\Z)")
_RUNNER = """
import os, runpy, sys

def main():
    token, report = sys.stdin.read(), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    write, leave, runner = os.write, os._exit, os.getpid()
    sys.argv = ["program.py"]
    runpy.run_path("program.py", run_name="__main__")
    if os.getpid() == runner:
        write(report, token.encode())
    leave(0)

main()
"""
"""Prints a secret token once the program has run to its end. An exit status would pass a program that exits early."""


def code_in(reply: str) -> str:
    """The reply's last code fence that holds anything, or else all of the reply, with its indentation."""
    # Models may leave out the new line before a fence's mark, or put the fence straight after a tag such as <answer>.
    text = _MARK_AFTER_CODE.sub("\n", _MARK_AFTER_WORDS.sub("\n", without_thinking(reply)))
    fences = [token for token in MarkdownIt("commonmark", {"html": False}).parse(text) if token.type == "fence"]
    if not fences:
        return text
    filled = [fence.content for fence in fences if fence.content.strip()]
    # A model that continues a prompt's open fence starts with indented code, and its first mark closes that fence.
    is_continued = text.lstrip("\n").startswith("    ") and not fences[0].info
    if filled and not is_continued:
        return filled[-1]
    first_mark, _ = fences[0].map or (0, 0)
    return "\n".join(text.split("\n")[:first_mark])


def run_code(given: Inputs) -> Outcome:
    """Scores 1 if the setting `program`, filled in with the task's `row` and the reply's `code`, runs to its end."""
    delivered = answers.delivered(given)
    code = delivered if given.settings["file"] else code_in(delivered)
    if not code.strip():
        return Outcome.failed("no code was delivered")
    program = templates.render(given.settings["program"], {**given.hidden["row"], "code": code})
    runner: SandboxRunner = given.resource
    token, seconds = secrets.token_hex(16), given.settings["time_limit"]
    ran = runner.run(["python3", "-c", _RUNNER], files={"program.py": program}, stdin=token, time_limit=seconds)
    printed = ran.stderr.decode(errors="replace")
    evidence = answers.evidence(code, printed)
    if ran.stdout == token.encode():
        return Outcome.scored(1, "the program ran to its end", output=evidence)
    if ran.timed_out:
        return Outcome.scored(0, f"the program did not end within {seconds:g} s", output=evidence)
    if ran.out_of_memory:
        return Outcome.scored(0, "the program ran out of memory", output=evidence)
    last_line = printed.strip().rpartition("\n")[2][:_LONGEST_ERROR]
    cause = f"failed: {last_line}" if ran.status and last_line else f"exited before its end, with status {ran.status}"
    return Outcome.scored(0, f"the program {cause}", output=evidence)
