import pytest
from pydantic import JsonValue, RootModel

from environments.taskfiles import Strict
from orchestrator import BadInput, parse_yaml, read_yaml


class Sample(Strict):
    value: JsonValue = None
    texts: tuple[str, ...] = ()


def read(folder, text):
    (folder / "task.yaml").write_text(text)
    return read_yaml(folder / "task.yaml", Sample)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("010", 10),
        ("[1e-3, -.5, 2., 1_000]", [0.001, -0.5, 2.0, 1000]),
        ("12:30", "12:30"),
        ("[0x10, 0o7, .inf, .nan, 1__0, =, y]", ["0x10", "0o7", ".inf", ".nan", "1__0", "=", "y"]),
        ("[!!str 010, &a !!str off, *a]", ["010", "off", "off"]),
        ("2026-01-02", "2026-01-02"),
        ("[True, false, null, 'off', '1']", [True, False, None, "off", "1"]),
        ("{off: 1, 404: 2}", {"off": 1, "404": 2}),
        ('say(p, "${")', 'say(p, "${")'),
        ("900 #seconds", 900),
        ("two words # a comment", "two words"),
        ("[&a {x: 1, on: 2}, {<<: *a, x: 3}]", [{"x": 1, "on": 2}, {"x": 3, "on": 2}]),
    ],
)
def test_a_value_is_read_as_it_was_meant(tmp_path, text, value):
    assert repr(read(tmp_path, f"value: {text}").value) == repr(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("value: off", 'line 1: .*Write false, or "off" in quotes'),
        ("texts:\n  - The slot #1 holds fuel.", "line 2: .*#1 starts a comment"),
        ("texts:\n  - Note: it burns.", "texts.0: expected text. Put it in quotes"),
        ("value: 1\nvalue: 2", "line 2: .*duplicate key value"),
        ("{1: a, '1': b}", "duplicate key 1"),
        ("? [[a]]\n: b", "expected YAML keys with values"),
        ("just words", "expected YAML keys with values"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_way_out(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, text)


def test_the_suggested_key_is_one_that_is_valid_at_that_place():
    with pytest.raises(BadInput, match=r'^cases: value.text: unknown setting. Did you mean "texts"'):
        parse_yaml("value: {text: []}", RootModel[dict[str, Sample]], "cases")
