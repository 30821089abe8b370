"""Reads the netlist in a reply, and writes it anew. None of the reply's own text reaches the simulator."""

import re
from collections.abc import Iterator

from environments.circuits.design.spec import Device, Rules
from environments.circuits.spice_numbers import number
from orchestrator import Inputs, Outcome, Output

_LONGEST = 100_000
_FENCE = re.compile(r"```[\w-]*[ \t]*\n(.*?)(?:```|\Z)", re.DOTALL)
_HARMLESS = (".title", ".end", ".ends")


class InvalidNetlist(Exception):
    """A reply is not a netlist that the task allows. The message says why."""


def _netlist_in(reply: str) -> str:
    """The text of a reply's netlist: its last answer block or else all of it, narrowed to the last code fence."""
    reply = re.sub(r"(?i)</?answer>", lambda tag: tag[0].lower(), reply.rpartition("</think>")[2])
    # A netlist is a program, in whose comments a box or "the answer is" marks nothing.
    text = reply.rpartition("<answer>")[2].partition("</answer>")[0].strip() if "<answer>" in reply else reply
    if fenced := _FENCE.findall(text):
        text = fenced[-1]
    if len(text) > _LONGEST:
        raise InvalidNetlist(f"the netlist is longer than {_LONGEST:,} characters")
    return text


def _lines(netlist: str, rules: Rules) -> Iterator[list[str]]:
    """The words of each line that should be a part, without comments and with continued lines joined."""
    lines: list[str] = []
    for line in map(str.strip, netlist.lower().splitlines()):
        # To ngspice, a comment that starts so is a command.
        if line.startswith("*#"):
            raise InvalidNetlist(f"{line[:60]!r} is a control command")
        line = re.split(r"^[*#]|;|//|(?<!\S)[$*#]", line)[0].strip()
        if line.startswith("+") and lines:
            lines[-1] += f" {line[1:]}"
        elif line:
            lines.append(line)
    for line in lines:
        words = " ".join(line.split()).replace(" =", "=").replace("= ", "=").split()
        if words[0] not in _HARMLESS and not (words[0] == ".subckt" and {*words[2:]} - {"0", "gnd"} == {*rules.ports}):
            yield words


def _positive(word: str, part: str) -> float:
    if (value := number(word)) is None or value <= 0:
        raise InvalidNetlist(f"the value {word[:30]!r} of {part[:30]} is not a positive number")
    return float(value)


def _parameters(words: list[str], device: Device, part: str) -> list[str]:
    """The `name=value` words of a device's parameters, written anew. `part` is the part's name, for messages.

    Raises `InvalidNetlist` unless `words` give exactly the device's parameters, each positive and within its range.
    """
    given = {name: value for name, _, value in (word.partition("=") for word in words)}
    if len(given) != len(words) or given.keys() != device.parameters.keys():
        raise InvalidNetlist(
            f"{part[:30]} must have {' and '.join(device.parameters) or 'no parameter'} after its model"
        )
    values = {name: _positive(word, part) for name, word in given.items()}
    for name, allowed in device.parameters.items():
        if values[name] not in allowed:
            raise InvalidNetlist(f"{name} of {part[:30]} must be {allowed}")
    return [f"{name}={values[name]!r}" for name in device.parameters]


def _part(words: list[str], rules: Rules) -> tuple[list[str], list[str]]:
    """The nodes of the part on one netlist line, and the words to write after them.

    Raises `InvalidNetlist` if the rules do not allow the line.
    """
    name, *fields = words
    if name[0].upper() in rules.parts and len(fields) == 3:
        return fields[:2], [repr(_positive(fields[2], name))]
    for model, device in rules.devices.items():
        pins = len(device.pins)
        if name[0] == "x" and fields[pins : pins + 1] == [model]:
            return fields[:pins], [model, *_parameters(fields[pins + 1 :], device, name)]
    what = "a control command" if name[0] == "." else "not a part in a form that the task allows"
    raise InvalidNetlist(f"{' '.join(words)[:60]!r} is {what}")


def subcircuit(reply: str, rules: Rules) -> str:
    """The netlist in a reply, as the subcircuit `design` with the task's ports, and parts and inner nodes renumbered.

    Raises `InvalidNetlist` if the reply has no netlist, or one that breaks the rules.
    """
    known = {"0": "0", "gnd": "0"} | {port: port for port in rules.ports}
    lines: list[str] = []
    for words in _lines(_netlist_in(reply), rules):
        nodes, rest = _part(words, rules)
        if len(lines) == rules.most_parts:
            raise InvalidNetlist(f"it has more than {rules.most_parts} parts")
        renamed = [known.setdefault(node, str(len(known))) for node in nodes]
        lines.append(" ".join([f"{words[0][0]}{len(lines) + 1}", *renamed, *rest]))
    if not lines:
        raise InvalidNetlist("no netlist was delivered")
    return "\n".join([f".subckt design {' '.join(rules.ports)}", *lines, ".ends"])


def netlist(given: Inputs) -> Output | Outcome:
    """The step that passes on the reply's design as a checked subcircuit, or fails the trial."""
    try:
        return Output(subcircuit(given.reply.text, Rules.model_validate(given.hidden["rules"])))
    except InvalidNetlist as why:
        return Outcome.failed(str(why))
