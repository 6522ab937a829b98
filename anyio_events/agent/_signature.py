"""Reads a function's signature and docstring as the parameters of a tool."""

import functools
import inspect
import itertools
from annotationlib import Format
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import msgspec

from ..llm import Schema, with_constraints, without_aliases

_POSITIONAL_ONLY = inspect.Parameter.POSITIONAL_ONLY
_VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


class Signature:
    """A function's parameters. Those of type ``injected`` are ours to fill in, and hidden from the model."""

    def __init__(self, function: Callable[..., Any], injected: type) -> None:
        self._function = function
        source: Any = function
        fixed: set[str] = set()
        while isinstance(source, functools.partial):
            fixed.update(source.keywords)  # What the application has bound is not for the model to see or change.
            source = source.func
        self.name: str | None = getattr(source, "__name__", None)
        self.description, self._documented = _read_docstring(inspect.getdoc(source) or "")

        parameters = _parameters_of(function)
        self._parameters = {name: each for name, each in parameters.items() if name not in fixed}
        names = {injected.__name__: injected, **_names_around(inspect.unwrap(source))}
        self._hints = {name: _resolved(each.annotation, names) for name, each in self._parameters.items()}
        self._injected = [name for name, hint in self._hints.items() if hint in (injected, injected | None)]

    def schema(self) -> Schema:
        """The schema of the arguments. Its ``convert`` gives them as keywords."""
        fields = {name: each for name, each in self._parameters.items() if name not in self._injected}
        # A pydantic Field(...) in the place of a default holds the constraints, and the real default.
        infos = {name: each.default for name, each in fields.items() if hasattr(each.default, "is_required")}
        types, wrapped = [], set()
        for name, parameter in fields.items():
            if isinstance(missing := self._hints[name], NameError):
                raise self._no_schema(name, missing)
            hint = Annotated[self._hints[name], infos[name]] if name in infos else self._hints[name]
            kind = self._type_of(parameter, hint)
            if kind is not hint:
                wrapped.add(name)
            required = infos[name].is_required() if name in infos else parameter.default is parameter.empty
            types.append((name, kind, msgspec.NODEFAULT if required else msgspec.UNSET))
        whole = Schema.of(msgspec.defstruct("Arguments", types, kw_only=True, forbid_unknown_fields=True))

        def convert(arguments: Any) -> dict[str, Any]:
            if unknown := _unknown_field(arguments, whole.json, whole.json.get("$defs", {}), "$"):
                raise ValueError(unknown)
            values = msgspec.structs.asdict(whole.convert(arguments))
            given = {name: values[name].root if name in wrapped else values[name] for name in arguments}
            return {name: infos[name].get_default(call_default_factory=True) for name in infos.keys() - given} | given

        properties = {name: self._described(each, whole.json["properties"][name]) for name, each in fields.items()}
        json = {key: value for key, value in whole.json.items() if key != "title"}
        return Schema({**json, "properties": properties}, convert)

    def _type_of(self, parameter: inspect.Parameter, hint: Any) -> Any:
        """``hint``, or a root model of it if it has pydantic's constraints, which msgspec would silently ignore."""
        name = parameter.name
        if parameter.kind in _VARIADIC:
            raise TypeError(f"{self.name} takes *{name}, which has no schema; name each one, or give parameters=")
        if name == "self" and parameter.annotation is parameter.empty:
            raise TypeError(f"{self.name} is a method; make the tool from an instance: tool(instance.{self.name})")
        try:
            hint = with_constraints(hint, name)
            Schema.of(hint)
        except (TypeError, NameError) as error:
            raise self._no_schema(name, error) from error
        return hint

    def _no_schema(self, name: str, error: Exception) -> TypeError:
        fix = "if it is not for the model to give, bind it with functools.partial"
        if isinstance(error, NameError):
            fix = "define or import that at the top of its module, and not under TYPE_CHECKING"
        return TypeError(f"the parameter {name!r} of {self.name} has a type with no JSON Schema ({error}); {fix}")

    def bind(self, keywords: Mapping[str, Any], injected: object) -> Callable[[], Any]:
        """The function with all its arguments."""
        rest = dict(keywords)
        positional = []
        for name, parameter in self._parameters.items():
            if parameter.kind is _POSITIONAL_ONLY:
                positional.append(injected if name in self._injected else rest.pop(name, parameter.default))
            elif name in self._injected:
                rest[name] = injected
        return functools.partial(self._function, *positional, **rest)

    def select(self, function: Callable[..., object]) -> Callable[[Mapping[str, Any]], object]:
        """Adapt ``function``, which takes some of our arguments by name, or all as one dict, to a call's keywords."""
        ours = {name: each for name, each in self._parameters.items() if name not in self._injected}
        open_ended = any(each.kind in _VARIADIC for each in ours.values())
        defaults = {name: each.default for name, each in ours.items() if each.default is not each.empty}
        theirs = _parameters_of(function)
        if list(theirs) in (["args"], ["arguments"]) and not theirs.keys() & ours.keys():
            return lambda keywords: function({**defaults, **keywords})
        for name, each in theirs.items():
            if not (name in ours or open_ended or each.kind in _VARIADIC or each.default is not each.empty):
                raise TypeError(
                    f"needs_approval takes {name!r}, which is not a parameter of {self.name}; name the parameters that "
                    "it needs, or take one called 'arguments' to get them all as a dict"
                )
        takes_all = any(each.kind is each.VAR_KEYWORD for each in theirs.values())
        return lambda keywords: function(
            **{name: value for name, value in {**defaults, **keywords}.items() if takes_all or name in theirs}
        )

    def _described(self, parameter: inspect.Parameter, schema: Mapping[str, Any]) -> dict[str, Any]:
        described = dict(schema)
        notes = [note for note in getattr(self._hints[parameter.name], "__metadata__", ()) if isinstance(note, str)]
        if description := " ".join(notes) or self._documented.get(parameter.name):
            described["description"] = description
        if parameter.default is not parameter.empty and parameter.default is not None:
            with suppress(TypeError):  # A default needn't have a JSON form.
                described["default"] = msgspec.to_builtins(parameter.default)
        return described


def _parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """A name in an annotation needn't be defined, as under ``TYPE_CHECKING``, unless a schema is made of it."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def _names_around(function: Any) -> dict[str, Any]:
    """The names that annotations in quotes may use: the module's, and those of enclosing functions that still run."""
    module = getattr(function, "__globals__", None) or vars(inspect.getmodule(function) or SimpleNamespace())
    place = getattr(function, "__qualname__", type(function).__qualname__)
    local: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals is module and place.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            local = {**frame.f_locals, **local}
    return {**module, **local}


def _resolved(annotation: Any, names: dict[str, Any]) -> Any:
    """The type, or the ``NameError``, which matters only if a schema is to be made from it."""
    holder = SimpleNamespace(__annotations__={"it": Any if annotation is inspect.Parameter.empty else annotation})
    try:
        # With locals of its own, typing doesn't reuse what a quoted name meant to another function.
        return without_aliases(get_type_hints(holder, names, {}, include_extras=True)["it"])
    except NameError as error:
        return error


def _read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    """The description of each parameter, and all else that the docstring says."""
    import docstring_parser

    parsed = docstring_parser.parse(text)
    if not parsed.params:
        return text, {}
    sections = [each for each in parsed.meta if each.description and each not in parsed.params]
    parts = [parsed.description or "", *(f"{each.args[0].title()}: {each.description}" for each in sections)]
    return "\n\n".join(map(str.strip, parts)).strip(), {each.arg_name: each.description for each in parsed.params}


def _unknown_field(value: Any, schema: Any, definitions: Mapping[str, Any], path: str) -> str | None:
    """Names a field that ``schema`` has no place for. Converting to a dataclass or the like would silently drop it."""
    if not (isinstance(value, dict | list) and isinstance(schema, Mapping)):
        return None
    if "$ref" in schema:
        return _unknown_field(value, definitions.get(schema["$ref"].rpartition("/")[2]), definitions, path)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        kind = "object" if isinstance(value, dict) else "array"
        found = [_unknown_field(value, each, definitions, path) for each in choices if each.get("type", kind) == kind]
        return found[0] if found and all(found) else None
    if isinstance(value, list):
        schemas = itertools.chain(schema.get("prefixItems", ()), itertools.repeat(schema.get("items")))
        parts = [(item, next(schemas), f"{path}[{index}]") for index, item in enumerate(value)]
    else:
        known, others = schema.get("properties", {}), schema.get("additionalProperties", "properties" not in schema)
        if others is False and (extra := [name for name in value if name not in known]):
            return f"Unknown field `{extra[0]}` - at `{path}`. The fields are: {', '.join(known) or 'none'}"
        parts = [(item, known.get(name, others), f"{path}.{name}") for name, item in value.items()]
    return next(filter(None, (_unknown_field(item, inner, definitions, at) for item, inner, at in parts)), None)
