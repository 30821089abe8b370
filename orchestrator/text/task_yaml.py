"""Reads the YAML of a task's files with ruamel.yaml, and refuses what its author may have meant otherwise.

A value without quotes is a decimal number, true, false, null or else text: 12:30, 2026-01-02, 0x10 and .inf are text.
A key is always text.
"""

import copy
import functools
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

_TAG = "tag:yaml.org,2002:"
_DECIMAL = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_TYPES_OF_WORDS = {"": "null", "~": "null", "null": "null", "true": "bool", "false": "bool"}
_AMBIGUOUS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
"""Words that YAML 1.1 reads as booleans and YAML 1.2 as text, each with the boolean that it would be."""
_GLUED_COMMENT = re.compile(r"[ \t]+(#[^\s#]+)")
"""A comment with no space after its `#`, as in `the slot #1`, which was probably meant as part of the value."""
_WRITTEN_TAG = re.compile(r"(&\S+\s+)?!\S")


def load(text: str) -> Any:
    """The document's value. Raises `MarkedYAMLError` for a mistake that has a place in the text."""
    return copy.deepcopy(_shared_value(text))


@functools.lru_cache(maxsize=128)
def _shared_value(text: str) -> Any:
    """The document's value, kept because parsing is slow and each variant of an environment reads the same files."""
    yaml = YAML(typ="safe", pure=True)
    root = yaml.compose(text)
    if root is None:
        return None
    nodes = _all_nodes(root)
    keys = {key for node in nodes if isinstance(node, MappingNode) for key in _checked_keys(node, text)}
    for node in nodes:
        if _is_bare(node, text):
            node.tag = _TAG + ("str" if node in keys else _checked_type(node, text))
    return yaml.constructor.construct_document(root)


def _all_nodes(root: Node) -> list[Node]:
    """Every node once, in the order of the text. An alias is the same node as its anchor, and may form a cycle."""
    found: dict[Node, None] = {}
    unvisited = [root]
    while unvisited:
        node = unvisited.pop()
        if node in found:
            continue
        found[node] = None
        if isinstance(node, MappingNode):
            unvisited += reversed([child for pair in node.value for child in pair])
        elif isinstance(node, SequenceNode):
            unvisited += reversed(node.value)
    return list(found)


def _is_bare(node: Node, text: str) -> bool:
    """Whether the node is a scalar with neither quotes nor a tag to give its type. The merge key `<<` is not one."""
    is_plain = isinstance(node, ScalarNode) and not node.style and node.value != "<<"
    return is_plain and not _WRITTEN_TAG.match(text, node.start_mark.index, node.end_mark.index)


def _checked_keys(mapping: MappingNode, text: str) -> list[Node]:
    """The mapping's keys that are text. Refuses one that occurs twice."""
    keys: dict[str, Node] = {}
    for key, _ in mapping.value:
        if _is_bare(key, text) or (isinstance(key, ScalarNode) and key.tag == f"{_TAG}str"):
            if key.value in keys:
                raise _refusal(f"duplicate key {key.value}", key)
            keys[key.value] = key
    return list(keys.values())


def _checked_type(node: Node, text: str) -> str:
    """The YAML type of a bare value. Refuses a value that may be misread."""
    value, word = node.value, node.value.lower()
    if word in _AMBIGUOUS:
        raise _refusal(f'{value} is ambiguous. Write {_AMBIGUOUS[word]}, or "{value}" in quotes.', node)
    comment = _GLUED_COMMENT.match(text, node.end_mark.index)
    if comment and " " in value:
        raise _refusal(f"{comment[1]} starts a comment. Put the value in quotes, or a space after the #.", node)
    if _DECIMAL.fullmatch(value):
        return "float" if "." in word or "e" in word else "int"
    return _TYPES_OF_WORDS.get(word, "str")


def _refusal(problem: str, node: Node) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
