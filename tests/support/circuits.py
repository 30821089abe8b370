"""Items as a data set holds them, and opinions on a truth that use none of Benchgrid's code."""

import ast
import math
import operator
import re
import subprocess

import numpy as np

from environments import circuits

BUNDLED = circuits.BUNDLED / "questions"
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


def write_item(folder, **texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / f"{folder.name}_{name}.{'yaml' if name == 'spec' else 'txt'}").write_text(text)
    return folder


def read_item(folder):
    return {path.stem.rpartition("_")[2]: path.read_text().strip() for path in folder.glob("*.txt")}


def evaluated(formula, value_of):
    """The right side of a formula, given a function from each name or whole number to its value."""

    def value(node):
        match node:
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](value(left), value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
        return value_of(node.id if isinstance(node, ast.Name) else node.value)

    return value(ast.parse(formula.rpartition("=")[2].strip().replace("^", "**"), mode="eval").body)


def _by_ngspice(netlist, question, values):
    """Lcapy's G and I sources point the other way from SPICE's."""
    target = re.search(r"from V1 to (\w+)", question)
    node = re.search(r"Vn(\d+)", question)
    cards, probe = [], f"v({node[1]})" if node else "i(v1)"
    for name, plus, minus, *rest, symbol in map(str.split, netlist.splitlines()):
        if target and name == target[1]:
            probe = " ".join(f"{sign} v({end})" for sign, end in (("+", plus), ("-", minus)) if end != "0")
        value = {"0": 0, "Ad": 1e9}.get(symbol, values.get(symbol))
        rest = ["dc 0 ac"] if name[0] in "VI" else rest
        cards.append(" ".join([name, *([minus, plus] if name[0] in "GI" else [plus, minus]), *rest, repr(value)]))
    hertz = values["s"].imag / math.tau
    commands = ["set numdgt=15", f"ac lin 1 {hertz} {hertz}", f"let x = 0 {'+' * (not target)} {probe}", "print x"]
    deck = "\n".join(["test", *cards, ".control", *commands, "quit", ".endc", ".end", ""])
    said = subprocess.run(["ngspice", "-n", "-b"], input=deck, capture_output=True, text=True).stdout
    return complex(*map(float, re.search(r"x = (\S+),(\S+)", said).groups())) / values["V1" if target else "s"]


def _by_numpy(netlist, values):
    equations = dict(line.split(" = ") for line in netlist.splitlines())
    for block in [name for name in equations if name[0] in "GH"]:
        values[block] = evaluated(equations.pop(block), lambda name: values.get(name, name))
    signals = [*equations, "R"]

    def gain(formula, signal):
        known = values | {name: int(name == signal) for name in signals}
        return evaluated(formula, lambda name: known.get(name, name))

    gains = np.array([[gain(formula, signal) for signal in signals] for formula in equations.values()])
    return np.linalg.solve(np.eye(len(equations)) - gains[:, :-1], gains[:, -1])[signals.index("C")]


def truth_and_simulation(item, random):
    """A generated truth's value at random component values, and what ngspice or, for a diagram, NumPy finds there."""
    netlist = item["netlist"]
    values = {name: 10 ** random.uniform(-1, 1) for name in sorted({*re.findall(r"[A-Za-z]\w*", netlist)})}
    values["s"] = 1j * 10 ** random.uniform(-0.5, 0.5)
    truth = evaluated(item["ta"], lambda name: values.get(name, name))
    return truth, _by_numpy(netlist, values) if "=" in netlist else _by_ngspice(netlist, item["question"], values)
