"""Generated schemas, as users bring them: from dataclasses, from pydantic models, and from MCP servers."""

import dataclasses
import datetime
import enum
import uuid
from typing import Annotated, Any, Literal

import msgspec
import pydantic
from hypothesis import strategies as st


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclasses.dataclass
class Tree:
    label: str
    children: list[Tree]
    parent: Tree | None = None


_LEAVES = [str, int, float, bool, Any, list, dict, Colour, Literal["a", "b"], Literal[1], Literal[1, "a", None]]
_LEAVES += [datetime.date, uuid.UUID, bytes, set[int], tuple[int, str], Tree]
_NAMES = st.sampled_from(["a", "b", "items", "type", "pattern", "required", "enum", "properties"])
_EMAIL = r"^(?!\.)(?!.*\.\.)[\w.]+@\w+$"


def _classes(leaves, make):
    def of(inner):
        return st.builds(make, st.dictionaries(_NAMES, st.tuples(inner, st.booleans()), max_size=4), st.integers(0, 3))

    def wider(inner):
        return st.one_of(inner.map(lambda t: list[t]), inner.map(lambda t: dict[str, t] | None), of(inner))

    return of(st.recursive(st.sampled_from(leaves), wider, max_leaves=4))


def _dataclass(fields, number):
    made = [
        (name, kind, dataclasses.field(default=None)) if lax else (name, kind) for name, (kind, lax) in fields.items()
    ]
    return dataclasses.make_dataclass(f"Data{number}_{abs(hash(repr(made)))}", made, kw_only=True)


def _model(fields, number):
    made = {name: (kind, pydantic.Field(None if lax else ..., description="d")) for name, (kind, lax) in fields.items()}
    return pydantic.create_model(f"Model{number}", **made)


_of_dataclasses = _classes([*_LEAVES, Annotated[str, msgspec.Meta(pattern=_EMAIL)]], _dataclass).map(
    msgspec.json.schema
)
_of_models = _classes([*_LEAVES, pydantic.HttpUrl, pydantic.PositiveInt], _model).map(lambda m: m.model_json_schema())

_MCP_LEAVES = [
    {},
    True,
    {"type": "string"},
    {"type": "array"},
    {"type": ["array", "null"]},
    {"type": "object"},
    {"enum": ["a", "b"]},
    {"enum": [1, 2.5, None]},
    {"const": "x"},
    {"type": "string", "pattern": _EMAIL, "format": "email"},
    {"type": "string", "pattern": r"^\p{L}+(?<y>\d)$"},
    {"type": "string", "format": "uri", "nullable": True},
    {"type": "array", "items": [{"type": "string"}, {"type": "integer"}], "additionalItems": False},
    {"type": "number", "minimum": 0, "exclusiveMinimum": True},
    {"type": "object", "patternProperties": {"^(?!x)": {"type": "array"}}, "additionalProperties": False},
    {"$ref": "#"},
    {"$ref": "#/properties/first"},
    {"$ref": "#/definitions/Shared", "description": "d"},
    {"$ref": "#/definitions/a~1b"},
    {"$ref": "#/definitions/Lost"},
    {"$ref": "https://example.com/schema.json"},
]


def _objects(inner):
    def make(properties, count):
        return {"type": "object", "properties": properties, "required": list(properties)[:count]}

    return st.builds(make, st.dictionaries(_NAMES, inner, max_size=3), st.integers(0, 3))


def _unions(inner):
    return st.builds(
        lambda name, of: {name: of},
        st.sampled_from(["anyOf", "oneOf", "allOf"]),
        st.lists(inner, min_size=1, max_size=3),
    )


_mcp_parts = st.recursive(
    st.sampled_from(_MCP_LEAVES),
    lambda inner: _objects(inner) | _unions(inner) | inner.map(lambda items: {"type": "array", "items": items}),
    max_leaves=5,
)


@st.composite
def _of_mcp_servers(draw):
    variants = _objects(_mcp_parts) | st.just({"$ref": "#/definitions/Shared"})
    root = dict(draw(variants | _unions(variants) | st.just({})))
    if "properties" in root:
        root["properties"] = {"first": {"enum": ["x"]}, **root["properties"]}
    definitions = {"Shared": draw(_objects(_mcp_parts)), "a/b": {"type": "array"}}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "definitions": definitions}


schemas = _of_dataclasses | _of_models | _of_mcp_servers()
