"""Reads a function's signature and docstring as the parameters of a tool."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from ..llm._schema import Schema

_POSITIONAL_ONLY = inspect.Parameter.POSITIONAL_ONLY
_VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


class Signature:
    """A function's parameters. Those of type ``injected`` are ours to fill in, and hidden from the model."""

    def __init__(self, function: Callable[..., Any], injected: type) -> None:
        import docstring_parser

        self._function = function
        source: Any = function
        fixed: set[str] = set()
        while isinstance(source, functools.partial):
            fixed.update(source.keywords)  # What the application has bound is not for the model to see or change.
            source = source.func
        self.name: str | None = getattr(source, "__name__", None)
        docstring = docstring_parser.parse(inspect.getdoc(source) or "")
        self.description = (docstring.description or "").strip()
        self._documented = {each.arg_name: each.description for each in docstring.params}

        parameters = inspect.signature(function).parameters
        self._parameters = {name: each for name, each in parameters.items() if name not in fixed}
        annotations = {name: each.annotation for name, each in self._parameters.items()}
        given = {name: Any if hint is inspect.Parameter.empty else hint for name, hint in annotations.items()}
        namespace = vars(inspect.getmodule(source) or SimpleNamespace())
        namespace = getattr(inspect.unwrap(source), "__globals__", namespace)
        self._hints = get_type_hints(SimpleNamespace(__annotations__=given), namespace, include_extras=True)
        self._injected = [name for name, hint in self._hints.items() if hint in (injected, injected | None)]

    def schema(self) -> Schema:
        """The schema of the arguments. Its ``convert`` gives them as keywords, without those that were left out."""
        fields = {name: each for name, each in self._parameters.items() if name not in self._injected}
        for name, parameter in fields.items():
            if parameter.kind in _VARIADIC:
                raise TypeError(f"{self.name} takes *{name}, which has no schema; name each one, or give parameters=")
            if name == "self" and parameter.annotation is parameter.empty:
                raise TypeError(f"{self.name} is a method; make the tool from an instance: tool(instance.{self.name})")
        types = {name: _through_pydantic(name, self._hints[name]) or self._hints[name] for name in fields}
        struct = msgspec.defstruct(
            "Arguments",
            [
                (name, types[name], msgspec.NODEFAULT if each.default is each.empty else msgspec.UNSET)
                for name, each in fields.items()
            ],
            kw_only=True,
            forbid_unknown_fields=True,
        )
        whole = Schema.of(struct)

        def convert(arguments: Any) -> dict[str, Any]:
            values = msgspec.structs.asdict(whole.convert(arguments))
            return {name: values[name] if types[name] is self._hints[name] else values[name].root for name in arguments}

        properties = {name: self._described(each, whole.json["properties"][name]) for name, each in fields.items()}
        json = {key: value for key, value in whole.json.items() if key != "title"}
        return Schema({**json, "properties": properties}, convert)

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

    def _described(self, parameter: inspect.Parameter, schema: Mapping[str, Any]) -> dict[str, Any]:
        described = dict(schema)
        notes = [note for note in getattr(self._hints[parameter.name], "__metadata__", ()) if isinstance(note, str)]
        if description := " ".join(notes) or self._documented.get(parameter.name):
            described["description"] = description
        if parameter.default not in (parameter.empty, None):
            with suppress(TypeError):  # A default needn't have a JSON form.
                described["default"] = msgspec.to_builtins(parameter.default)
        return described


def _through_pydantic(name: str, hint: Any) -> Any:
    """A root model for a hint with pydantic's constraints in it, which msgspec would silently ignore. Else None."""
    if not _needs_pydantic(hint):
        return None
    import pydantic

    return pydantic.create_model(name, __base__=pydantic.RootModel[hint])


def _needs_pydantic(hint: Any) -> bool:
    parts = get_args(hint)
    if get_origin(hint) is Annotated:
        if any(type(note).__module__.startswith(("pydantic", "annotated_types")) for note in parts[1:]):
            return True
    elif len([part for part in parts if part is not type(None)]) > 1 and any(map(_is_pydantic, parts)):
        return True  # msgspec takes no union of such types
    return any(map(_needs_pydantic, parts)) or (_is_pydantic(hint) and not hasattr(hint, "model_json_schema"))


def _is_pydantic(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "__get_pydantic_core_schema__")
