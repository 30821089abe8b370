"""The prompts. A released template never changes, since users have paid for replies to it: add a new name."""

from typing import Literal

Name = Literal["symbolic-v1"]

_SYMBOLIC_V1 = """\
Analyse the circuit {shown}, and answer this question symbolically.

{question}
{netlist}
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


def render(name: Name, question: str, netlist: str | None, *, pictured: bool) -> str:
    shown = " and ".join(["in the picture"] * pictured + ["in the netlist below"] * bool(netlist))
    listing = _NETLIST_V1.format(netlist=netlist) if netlist else ""
    return {"symbolic-v1": _SYMBOLIC_V1}[name].format(shown=shown, question=question, netlist=listing)
