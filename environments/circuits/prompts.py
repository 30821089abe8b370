"""The prompts of the circuit tasks.

A released template never changes, since users have paid for replies to it: add one with a new name.
"""

import re
from typing import Literal

from environments.circuits.exact.netlist import is_deck
from environments.circuits.exact.signals import is_diagram

Name = Literal["symbolic-v1"]

_CONVENTIONS_V1 = """\
Conventions:
- Work in the Laplace domain, with lowercase s and zero initial conditions. A capacitor's impedance is 1/(s*C) and \
an inductor's is s*L.
- Use the circuit's own labels (R1, C2, V1 and so on) as the symbols, and no others.
- Node 0 is ground, and VnK(s) is the voltage of node K.
- The transfer function from a source to a component is the voltage across that component divided by the source's \
voltage.
- When a voltage or a current is asked for, every independent source is a step at t = 0, even if the circuit has \
only resistors: the source V1 has the transform V1/s. Write that out, and do not write V1(s).
- A voltage source's current is positive when it enters the source at its + terminal.
- Op-amps are ideal, with infinite gain.
- In a block diagram, use each block's label or expression as it is shown.
"""

_SYMBOLIC_V1 = """\
Analyse the circuit {shown}, and answer this question symbolically.

{question}
{netlist}
{conventions}
Reason as much as you need. Then end with one final formula between answer tags, using *, /, ^ and brackets:
<answer>H(s) = ...</answer>, with Vn2(s), IV1(s) or whatever was asked for in place of H(s).
"""

_NETLIST_V1 = """
Each netlist line gives a part's name, its + node and its - node, and then any control and its symbol. The voltage \
across a part is that of its + node less that of its - node. E and G sources are controlled by the voltage between \
their third and fourth nodes, and F and H sources by the current of the source that they name. A G source drives its \
current out of its + node into the circuit, and an F source out of its - node.

```netlist
{netlist}
```
"""

_DECK_V1 = """
The netlist is for SPICE, and follows its conventions. Any `print` line says how the quantity that its comment names \
is measured.

```netlist
{netlist}
```
"""

_SIGNALS_V1 = """
The netlist is a block diagram's signal equations, from the input R to the output C. G1, H1 and so on are blocks.

```netlist
{netlist}
```
"""

_CHOICE_V1 = """\
Answer this multiple-choice question about the circuit {shown}.

{question}
{netlist}
{conventions}Reason as much as you need. Then end with the letter of one option between answer tags: \
<answer>...</answer>.
"""

_OPEN_V1 = """\
Answer this question about the circuit {shown}.

{question}
{netlist}
Reason as much as you need. Then end with one final answer between answer tags: <answer>...</answer>. Give a number \
with its sign, its unit and at least four significant digits. Write a formula in the circuit's own labels, using *, /, \
^ and brackets.
"""

_DESIGN_V1 = """\
{question}

Deliver the circuit as a SPICE netlist. A test bench, which has the sources and the load, will simulate it in ngspice.
- The bench connects to the nodes {ports}, and to ground, which is node 0. Name other nodes as you like.
- Use at most {most} parts, one to a line, each in one of these forms:
{forms}
- Values are positive numbers, with SPICE's suffixes if you like (4.7k, 10n, 1meg).
- Write nothing else: no title, source, expression, model, analysis or control command.

Reason as much as you need. Then end with the netlist between answer tags: <answer>...</answer>.
"""


def _fields(question: str, netlist: str | None, pictured: bool) -> dict[str, str]:
    places = ["in the picture"] if pictured else []
    listing = ""
    if netlist:
        places.append("in the netlist below")
        template = _SIGNALS_V1 if is_diagram(netlist) else _DECK_V1 if is_deck(netlist) else _NETLIST_V1
        listing = template.format(netlist=netlist)
    return {"shown": " and ".join(places), "question": question, "netlist": listing}


def symbolic(name: Name, question: str, netlist: str | None, *, pictured: bool) -> str:
    template = {"symbolic-v1": _SYMBOLIC_V1}[name]
    return template.format(conventions=_CONVENTIONS_V1, **_fields(question, netlist, pictured))


def choice(question: str, netlist: str | None, *, pictured: bool, conventions: bool) -> str:
    stated = f"{_CONVENTIONS_V1}\n" if conventions else ""
    return _CHOICE_V1.format(conventions=stated, **_fields(question, netlist, pictured))


def open_ended(question: str, netlist: str | None, *, pictured: bool) -> str:
    return _OPEN_V1.format(**_fields(question, netlist, pictured))


def design(question: str, ports: list[str], most: int, forms: list[str]) -> str:
    listed = "\n".join(f"    {form}" for form in forms)
    return _DESIGN_V1.format(question=question, ports=", ".join(ports), most=most, forms=listed)


def question_and_netlist(prompt: str) -> tuple[str, str] | None:
    """Takes the question and the netlist back out of a prompt. None if the prompt shows no netlist."""
    found = re.search(r"(?s)\n\n(.*?)\n\n(?:Each netlist line|The netlist is) [^\n]*\n\n```netlist\n(.*?)\n```", prompt)
    return (found[1], found[2]) if found else None
