"""A Python type or a JSON Schema, as a schema for the model and a validator of what the model wrote."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import attrs
import msgspec

from ._json import encode_json, fenced_json, parse_model_json


@attrs.frozen
class Schema:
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
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise TypeError(f"not a valid JSON Schema: {error.message} - at `{error.json_path}`") from None
    # With a registry of its own, the validator never fetches a "$ref" from the network.
    validator = kind(schema, registry=referencing.Registry())

    def convert(value: Any) -> Any:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        if error is not None:
            raise ValueError(f"{error.message} - at `{error.json_path}`")
        return value

    return Schema(schema, convert)


@lru_cache(maxsize=256)
def _of_type(kind: Any) -> Schema:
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

    schema = msgspec.json.schema(kind, schema_hook=describe_custom)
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
