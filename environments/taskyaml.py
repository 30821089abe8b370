"""YAML as a task's author means it. PyYAML alone reads `off` as false, 010 as 8 and 1:30 as 90."""

import re
from typing import Any

import yaml
from yaml.constructor import ConstructorError

_TEXT = "tag:yaml.org,2002:str"
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_AMBIGUOUS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_GLUED_COMMENT = re.compile(r"[ \t]+(#[^\s#]+)")


def _refusal(problem: str, node: yaml.Node) -> ConstructorError:
    return ConstructorError(problem=problem, problem_mark=node.start_mark)


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._text = text

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0] and value != "<<":
            return "plain"
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def plain(self, node: yaml.ScalarNode) -> Any:
        text, word = node.value, node.value.lower()
        if word in _AMBIGUOUS:
            raise _refusal(f'{text} is ambiguous. Write {_AMBIGUOUS[word]}, or "{text}" in quotes.', node)
        if " " in text and (lost := _GLUED_COMMENT.match(self._text, node.end_mark.index)):
            raise _refusal(f"{lost[1]} starts a comment. Put the value in quotes, or a space after the #.", node)
        if _NUMBER.fullmatch(text):
            return float(text) if {*word} & {*".e"} else int(text)
        return _WORDS.get(word, text)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """A key is a name, whatever it looks like."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if key.tag in ("plain", _TEXT):
                if key.value in seen:
                    raise _refusal(f"duplicate key {key.value}", key)
                key.tag = _TEXT
                seen.add(key.value)
        return node


_Loader.add_constructor("plain", _Loader.plain)


def load(text: str) -> Any:
    """Raises `yaml.YAMLError`."""
    return _Loader(text).get_single_data()
