"""A Python type or a JSON Schema, as a schema for the model and a validator of what the model wrote."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from ._aliases import without_aliases
from ._codec import field_names
from ._json import encode_json, fenced_json, parse_model_json


class Schema(msgspec.Struct, frozen=True):
    """``json`` is the JSON Schema. ``convert`` takes parsed JSON, and returns the value or raises ``ValueError``."""

    json: Mapping[str, Any]
    convert: Callable[[Any], Any]

    @staticmethod
    def of(spec: Any) -> Schema:
        """From a JSON Schema, or any type that msgspec or pydantic knows. Raises ``TypeError`` for anything else."""
        return _of_json_schema(encode_json(spec)) if isinstance(spec, Mapping) else _of_type(spec)

    def read(self, text: str) -> Any:
        """The value that ``text`` gives, as JSON alone or in one Markdown fence. Raises ``ValueError``."""
        try:
            value = parse_model_json(text)
        except ValueError:
            fenced = fenced_json(text)
            if fenced is None:
                raise
            value = parse_model_json(fenced)
        return self.convert(value)


@lru_cache(maxsize=256)
def _of_json_schema(encoded: bytes) -> Schema:
    import jsonschema
    import referencing

    schema = msgspec.json.decode(encoded)
    kind: Any = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema, format_checker=None)
    except jsonschema.SchemaError as error:
        raise TypeError(f"not a valid JSON Schema: {error.message} - at `{error.json_path}`") from None
    # With a registry of its own, the validator never fetches a "$ref" from the network.
    validator = kind(_with_python_patterns(schema), registry=referencing.Registry())

    def convert(value: Any) -> Any:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        if error is not None:
            raise ValueError(f"{error.message} - at `{error.json_path}`")
        return value

    return Schema(schema, convert)


def _with_python_patterns(schema: Any) -> Any:
    r"""A copy for validating. JSON Schema's patterns are JavaScript's, and those that Python can't run, such as
    ``\p{L}``, go unchecked: it is better to pass on a doubtful value than to refuse every value.
    """
    if isinstance(schema, list):
        return [_with_python_patterns(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "patternProperties", "$defs", "definitions") and isinstance(value, dict):
            copy[keyword] = {name: _with_python_patterns(part) for name, part in value.items()}
        elif keyword != "pattern" or not isinstance(value, str):
            copy[keyword] = value if keyword in ("const", "enum") else _with_python_patterns(value)
        elif (pattern := _python_pattern(value)) is not None:
            copy[keyword] = pattern
    if isinstance(by_pattern := copy.get("patternProperties"), dict):
        patterns = {_python_pattern(pattern): part for pattern, part in by_pattern.items()}
        if patterns.pop(None, None) is not None:
            copy["additionalProperties"] = True
        copy["patternProperties"] = patterns
    return copy


def _python_pattern(pattern: str) -> str | None:
    for candidate in (pattern, re.sub(r"\(\?<(?=[^=!])", "(?P<", pattern)):
        try:
            return re.compile(candidate).pattern
        except re.error, OverflowError, FutureWarning:
            pass
    return None


@lru_cache(maxsize=256)
def _of_type(hint: Any) -> Schema:
    kind = without_aliases(hint)
    if (model := with_constraints(kind, "Value")) is kind:
        return _by_msgspec(kind)
    wrapped = _by_msgspec(model)
    return Schema(wrapped.json, lambda value: wrapped.convert(value).root)


def _by_msgspec(kind: Any) -> Schema:
    definitions: dict[str, Any] = {}
    prefixes: dict[type, str] = {}

    def describe_custom(model: type) -> dict[str, Any]:
        if issubclass(model, PurePath):
            return {"type": "string"}
        describe = getattr(model, "model_json_schema", None)
        if describe is None:
            raise NotImplementedError
        # Each model names its parts without knowing of the others, so two names may be the same.
        prefix = "" if model is kind else prefixes.setdefault(model, f"m{len(prefixes)}_")
        described: dict[str, Any] = describe(ref_template=f"#/$defs/{prefix}{{model}}")
        definitions.update({prefix + name: part for name, part in described.pop("$defs", {}).items()})
        return described

    try:
        schema = msgspec.json.schema(kind, schema_hook=describe_custom)
    except RecursionError:
        raise TypeError("a type alias can't refer to itself here; use a dataclass or a JSON Schema") from None
    definitions.update(schema.pop("$defs", {}))
    # Every API wants the object itself at the root, not a reference to it.
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema = {**definitions[name], **schema}
        if encode_json(reference) not in encode_json(definitions):
            del definitions[name]
    if definitions:
        schema["$defs"] = definitions

    decoder = msgspec.json.Decoder(kind, strict=False, dec_hook=_convert_custom)
    return Schema(schema, lambda value: decoder.decode(encode_json(value)))


def _convert_custom(model: Any, value: object) -> object:
    if issubclass(model, PurePath):
        return model(value)
    return model.model_validate_json(encode_json(value))


def with_constraints(hint: Any, name: str) -> Any:
    """``hint``, or a root model of it called ``name`` if only pydantic can check it."""
    if not _needs_pydantic(hint):
        return hint
    import pydantic

    root_model: Any = pydantic.RootModel
    try:
        return pydantic.create_model(name, __base__=root_model[hint])
    except pydantic.PydanticUserError as error:
        raise TypeError(f"{hint!r} has pydantic's constraints, but holds a type that pydantic can't check") from error


def _needs_pydantic(hint: Any, seen: set[type] | None = None) -> bool:
    """Whether msgspec would refuse ``hint``, or silently ignore pydantic's constraints in it."""
    seen = set() if seen is None else seen
    parts = get_args(hint)
    kind = get_origin(hint) or hint
    if isinstance(kind, type) and kind not in seen and _has_fields(kind):
        seen.add(kind)
        fields = get_type_hints(kind, include_extras=True).values()
        if any(_needs_pydantic(without_aliases(field), seen) for field in fields):
            return True
    if kind is Annotated:
        if any(type(note).__module__.startswith(("pydantic", "annotated_types")) for note in parts[1:]):
            return True
    elif len([part for part in parts if part is not type(None)]) > 1 and any(map(_is_pydantic, parts)):
        return True  # msgspec takes no union of such types
    if _is_pydantic(hint) and not hasattr(hint, "model_json_schema"):
        return True
    return any(_needs_pydantic(part, seen) for part in parts)


def _has_fields(kind: type) -> bool:
    typed_dict = issubclass(kind, dict) and hasattr(kind, "__total__")
    named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return typed_dict or named_tuple or field_names(kind) is not None


def _is_pydantic(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "__get_pydantic_core_schema__")
