"""Digests of the user's own classes and functions: their code, and every value that the code uses.

Code counts as its instructions, which are what the worker runs. Comments, layout and line numbers make no difference,
but another minor version of Python does. Installed packages count by name alone, as they do for a plug-in.
"""

import contextlib
import dataclasses
import dis
import hashlib
import importlib.util
import inspect
import sys
import typing
from collections.abc import Iterator
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orchestrator import keys
from orchestrator.api import Agent, BadInput
from orchestrator.plugins import objects

_DERIVED_MEMBERS = {"_abc_impl", "model_config", "model_post_init", "__annotate__", "__annotate_func__"}
"""Members that Python and Pydantic make from the rest of a class."""


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions of some code, and of the functions and classes that are defined in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _installed_name(value: Any) -> str | None:
    """The name under which a worker can import the value, or None if it has none."""
    # A function such as `random.choice` is a method of a hidden object, whose state is new in each process.
    module = type(value.__self__).__module__ if isinstance(value, MethodType) else getattr(value, "__module__", None)
    if isinstance(value, BuiltinFunctionType) and not module:
        module = type(value.__self__).__module__
    if not isinstance(module, str) or objects.is_users_module(module):
        return None
    if isinstance(value, type):
        return f"{module}.{value.__qualname__}"
    for name in (getattr(value, "__qualname__", ""), getattr(value, "__name__", "")):
        found: Any = sys.modules[module]
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is value:
            return f"{module}.{name}"
    return None


def _require_installed(name: str) -> None:
    """Raises `BadInput` if an `import` inside a function names a file of the user's, which no worker has."""
    top = name.partition(".")[0]
    if top in sys.modules:
        is_users = objects.is_users_module(top)
    else:
        spec = importlib.util.find_spec(top) if top else None
        places = [spec.origin] if spec and spec.has_location else spec and spec.submodule_search_locations
        is_users = not top or any(map(objects.is_users_file, filter(None, places or ())))
    if is_users:
        raise BadInput(f"it imports {name} inside a function. Import that at the top instead.")


def _imports(code: CodeType) -> Iterator[str]:
    """The names of the modules that some code imports. A relative name starts with its dots."""
    instructions = [each for each in _instructions(code) if each.opname != "EXTENDED_ARG"]
    # The number of dots is loaded two instructions before the import.
    for dots, each in zip(instructions, instructions[2:], strict=False):
        if each.opname == "IMPORT_NAME":
            yield "." * dots.argval + each.argval


def _annotations(holder: type | FunctionType) -> dict[str, Any]:
    try:
        return inspect.get_annotations(holder)
    except NameError:
        # Python 3.14 evaluates annotations on demand, and they may name what only a type checker imports.
        return {}


def _options_of(field: FieldInfo) -> dict[str, Any]:
    """The options that a Pydantic field was given, such as its default and its description."""
    given = [name for name, _ in field.__repr_args__() if name and name not in ("annotation", "required")]
    return {name: getattr(field, name) for name in given}


def _declarations(model: type[BaseModel]) -> dict[str, Any]:
    """What a Pydantic model's body declares, which Pydantic takes out of the class's members."""
    unkeyed = model.operational.union(Agent.model_fields) if issubclass(model, Agent) else frozenset()
    own = _annotations(model).keys() - unkeyed
    inherited = getattr(model.__base__, "model_config", {})
    decorators = model.__pydantic_decorators__
    return {
        "its fields": {name: _options_of(field) for name, field in model.model_fields.items() if name in own},
        "its private attributes": {
            name: (each.default, each.default_factory) for name, each in model.__private_attributes__.items()
        },
        "its configuration": {key: value for key, value in model.model_config.items() if inherited.get(key) != value},
        "its validators": {
            name: each.info
            for kind in dataclasses.fields(decorators)
            for name, each in getattr(decorators, kind.name).items()
            if name in vars(model)
        },
    }


class _Walk:
    """Describes values as JSON, following each function to the globals and closures that it uses."""

    def __init__(self) -> None:
        self.code: set[str] = set()
        """The digests of the user's classes, functions and modules that have been met."""
        self._digests: dict[int, tuple[object, str]] = {}
        """By identity, the values that have been described, which are kept so that no identity is used twice."""
        self._variables: list[str] = []

    def describe(self, value: Any) -> Any:
        if type(value) in (type(None), bool, str):
            return value
        if type(value) in (int, float, complex, type(...)) or isinstance(value, PurePath):
            return [type(value).__name__, hex(value) if type(value) is int else str(value)]
        if type(value) in (bytes, bytearray):
            return ["bytes", hashlib.sha256(value).hexdigest()]
        if id(value) not in self._digests:
            self._digests[id(value)] = value, f"{getattr(value, '__qualname__', type(value).__name__)} itself"
            self._digests[id(value)] = value, keys.digest(self._parts(value))
        return ["digest", self._digests[id(value)][1]]

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self.describe, value)]
        if type(value) is dict:
            return ["dict", *([self.describe(name), self.describe(item)] for name, item in value.items())]
        if isinstance(value, set | frozenset):
            # An enumeration and its members hold each other, and their digests depend on which is met first.
            for kind in sorted(set(map(type, value)), key=lambda kind: kind.__qualname__):
                self.describe(kind)
            return ["set", sorted(keys.digest(self.describe(item)) for item in value)]
        if isinstance(value, typing.TypeVar):
            # Its pickle holds a random id.
            return ["type variable", value.__name__]
        if isinstance(value, CodeType):
            return self._instructions_of(value)
        if isinstance(value, ModuleType) and not objects.is_users_module(value.__name__):
            return value.__name__
        if callable(value) and (name := _installed_name(value)):
            return name
        if isinstance(value, ModuleType | FunctionType | type):
            return self._definition(value)
        return self._state(value)

    def _definition(self, value: ModuleType | FunctionType | type) -> Any:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if module in sys.modules and objects.is_users_module(module):
            objects.send_by_value(sys.modules[module])
        if isinstance(value, FunctionType):
            parts = self._function(value)
        else:
            parts = self._class(value) if isinstance(value, type) else self._named(self._members(value))
        self.code.add(keys.digest(parts))
        return parts

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        described = {}
        for name in sorted(values):
            self._variables.append(name)
            described[name] = self.describe(values[name])
            self._variables.pop()
        return described

    def _members(self, holder: ModuleType | type) -> dict[str, Any]:
        def is_own(name: str, member: object) -> bool:
            is_special = name.startswith("__") and name.endswith("__") and name != "__doc__"
            is_method = isinstance(member, FunctionType) or (is_special and hasattr(member, "__wrapped__"))
            return name not in _DERIVED_MEMBERS and (not is_special or is_method)

        return {name: member for name, member in vars(holder).items() if is_own(name, member)}

    def _class(self, cls: type) -> Any:
        members = self._members(cls)
        if vars(cls).get("__pydantic_complete__"):
            # Pydantic keeps the variables of the function in which a model was defined, and they would be sent too.
            cls.__pydantic_parent_namespace__ = None  # type: ignore[attr-defined]
        if set_up := vars(cls).get("model_post_init"):
            members["its set-up"] = set_up
        if issubclass(cls, BaseModel):
            members |= _declarations(cls)
        ancestry = self.describe((type(cls), *cls.__bases__))
        return [cls.__name__, ancestry, self._named(members), self._types_in(cls)]

    def _types_in(self, holder: type | FunctionType) -> Any:
        """The annotations of a class or a function, from which tools' schemas and replies' formats are often made."""
        return [[name, self._type(annotation)] for name, annotation in _annotations(holder).items()]

    def _type(self, annotation: Any) -> Any:
        if isinstance(annotation, typing.ForwardRef):
            return annotation.__forward_arg__
        if origin := typing.get_origin(annotation):
            return [self.describe(origin), *map(self._type, typing.get_args(annotation))]
        return self.describe(annotation)

    def _function(self, function: FunctionType) -> Any:
        code, used = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                used[name] = cell.cell_contents
        if not objects.is_users_module(function.__globals__.get("__name__")):
            # A library's decorator has wrapped the user's function, which is in the closure.
            return [code.co_qualname, self._named(used)]
        for each in _instructions(code):
            if each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and each.argval in function.__globals__:
                used.setdefault(each.argval, function.__globals__[each.argval])
        for name in _imports(code):
            _require_installed(name)
        own = function.__name__, function.__doc__, function.__defaults__, function.__kwdefaults__, vars(function)
        return [self.describe(code), self.describe(own), self._named(used), self._types_in(function)]

    def _instructions_of(self, code: CodeType) -> Any:
        instructions = [
            [each.opname, self.describe(code.co_consts[each.arg or 0] if each.opcode in dis.hasconst else each.argval)]
            for each in dis.get_instructions(code)
        ]
        arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames
        return [instructions, self.describe(arguments), code.co_exceptiontable.hex()]

    def _state(self, value: Any) -> Any:
        """Any other object, as what pickling would rebuild it from."""
        import cloudpickle

        try:
            rebuilt = objects.reduced(value)
            if rebuilt is NotImplemented:
                reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
                rebuilt = reducer(value) if reducer else value.__reduce_ex__(4)
            if isinstance(rebuilt, str):
                if objects.is_users_module(getattr(value, "__module__", "builtins")):
                    raise TypeError("it can be pickled only by name")
                return rebuilt
        except Exception as error:
            name = f"`{'` through `'.join(reversed(self._variables))}`, which holds " if self._variables else ""
            raise BadInput(
                f"it uses {name}a {type(value).__name__} that cannot be sent to a worker ({error}). "
                "Make that inside the function that needs it."
            ) from None
        return [self.describe(list(part) if isinstance(part, Iterator) else part) for part in rebuilt]


@contextlib.contextmanager
def _walk() -> Iterator[_Walk]:
    try:
        yield _Walk()
    except RecursionError:
        raise BadInput("it uses a value that is nested too deeply to be keyed") from None


def digest(value: object) -> str:
    """The digest of a value, with all the code and data that it uses. Raises `BadInput` if a part cannot be sent."""
    with _walk() as walk:
        return keys.digest(walk.describe(value))


def code_in(value: object) -> list[str]:
    """The digests of the user's own classes and functions that a value holds or uses."""
    with _walk() as walk:
        walk.describe(value)
        return sorted(walk.code)
