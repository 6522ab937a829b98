"""``output_type=``: a preview while it streams, and a value only if the reply is whole and valid."""

import dataclasses
import json
from typing import Annotated, NamedTuple, TypedDict

import attrs
import jsonschema
import msgspec
import pydantic
import pytest

from anyio_events import ToolCall, complete, stream
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio


@attrs.frozen
class Attrs:
    city: str
    people: int


@dataclasses.dataclass
class Dataclass:
    city: str
    people: int


class Typed(TypedDict):
    city: str
    people: int


class Struct(msgspec.Struct):
    city: str
    people: int


class Pydantic(pydantic.BaseModel):
    city: str
    people: int


SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "people": {"type": "integer"}},
    "required": ["city", "people"],
}
KINDS = [Attrs, Dataclass, Typed, Struct, Pydantic, SCHEMA]
VALUE = {"city": "Oslo", "people": 700}


@pytest.mark.parametrize("kind", KINDS)
async def test_a_preview_and_then_a_value(kind):
    model = ScriptedModel(ScriptedReply(json.dumps(VALUE), delta_size=2))
    async with stream(model, "Hi", output_type=kind) as events:
        partials = [event.partial async for event in events]
    assert {"city": "Os"} in [partial.output_preview for partial in partials]
    assert [partial.output for partial in partials[:-1]] == [None] * (len(partials) - 1)
    assert partials[-1].output == (VALUE if kind is SCHEMA else kind(**VALUE))
    assert list(model.requests[0].output_schema["properties"]) == ["city", "people"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (ScriptedReply('{"city": "Oslo"}'), "invalid_output"),
        (ScriptedReply('{"city": "Oslo", "people": "many"}'), "invalid_output"),
        (ScriptedReply("Sure! Here it is"), "invalid_output"),
        (ScriptedReply(json.dumps(VALUE), stop_reason="length"), "truncated"),
        (ScriptedReply(json.dumps(VALUE), failure="network"), "network"),
    ],
)
async def test_a_cut_or_invalid_reply_is_never_a_value(kind, reply, failure):
    message = await complete(ScriptedModel(reply), "Hi", output_type=kind)
    assert (message.output, message.failure.kind, message.text) == (None, failure, reply.content[0].text)


async def test_a_turn_of_tool_calls_needs_no_value():
    message = await complete(ScriptedModel(ToolCall("1", "f", {})), "Hi", output_type=Attrs)
    assert (message.stop_reason, message.output) == ("toolUse", None)


@dataclasses.dataclass
class Tree:
    places: list[Pydantic]
    children: list[Tree]


@pytest.mark.parametrize("api", APIS)
async def test_every_wire_sends_the_schema_of_a_nested_type(api):
    reply = json.dumps({"places": [], "children": [{"places": [VALUE], "children": []}]})
    async with LoopbackServer(reply) as server:
        message = await complete(server.model(api), "Hi", output_type=Tree)
    assert message.output == Tree([], [Tree([Pydantic(**VALUE)], [])])
    assert b"people" in server.requests[0].body


async def test_two_parts_with_one_name_keep_their_own_schemas():
    def holder(kind):
        return pydantic.create_model("Holder", item=(pydantic.create_model("Item", value=(kind, ...)), ...))

    value = {"a": {"item": {"value": 1}}, "b": {"item": {"value": "one"}}}
    model = ScriptedModel(json.dumps(value))
    await complete(
        model, "Hi", output_type=dataclasses.make_dataclass("Both", [("a", holder(int)), ("b", holder(str))])
    )
    assert jsonschema.Draft202012Validator(model.requests[0].output_schema).is_valid(value)


async def test_a_schemas_reference_is_never_fetched():
    async with LoopbackServer() as server:
        message = await complete(ScriptedModel("{}"), "Hi", output_type={"$ref": f"{server.url}/schema"})
        assert (message.stop_reason, server.connections) == ("error", 0)


class Cat(pydantic.BaseModel):
    lives: int


class Dog(pydantic.BaseModel):
    tricks: list[str]


type Pet = Cat | Dog
type Scores[T = Annotated[int, pydantic.Field(gt=0)]] = list[T]


@pytest.mark.parametrize(
    ("output_type", "good", "value", "bad"),
    [
        (Pet, '{"tricks": []}', Dog(tricks=[]), "{}"),
        (Scores, "[1]", [1], "[0]"),
        (Scores[bool], "[true]", [True], "[2]"),
    ],
)
async def test_an_alias_with_pydantics_unions_and_constraints(output_type, good, value, bad):
    model = ScriptedModel(good, bad)
    assert (await complete(model, "Hi", output_type=output_type)).output == value
    assert (await complete(model, "Hi", output_type=output_type)).failure.kind == "invalid_output"


@dataclasses.dataclass
class Order:
    count: Annotated[int, pydantic.Field(gt=0)]
    parts: list[Order] = dataclasses.field(default_factory=list)


class Basket(TypedDict):
    order: Order


async def test_pydantics_constraints_count_in_the_fields_of_other_classes():
    model = ScriptedModel('{"order": {"count": 1}}', '{"order": {"count": 1, "parts": [{"count": 0}]}}')
    assert (await complete(model, "Hi", output_type=Basket)).output == {"order": Order(1)}
    assert (await complete(model, "Hi", output_type=Basket)).failure.kind == "invalid_output"


async def test_pydantics_constraints_count_in_a_named_tuple():
    class Row(NamedTuple):
        size: Annotated[int, pydantic.Field(gt=0)]

    model = ScriptedModel("[1]", "[0]")
    assert (await complete(model, "Hi", output_type=Row)).output == Row(1)
    assert (await complete(model, "Hi", output_type=Row)).failure.kind == "invalid_output"


@attrs.frozen
class AttrsItem:
    count: Annotated[int, pydantic.Field(gt=0)]


class StructItem(msgspec.Struct):
    count: Annotated[int, pydantic.Field(gt=0)]


@pytest.mark.parametrize("output_type", [AttrsItem, StructItem])
async def test_constraints_that_cannot_be_checked_are_refused(output_type):
    with pytest.raises(TypeError, match="pydantic can't check"):
        await complete(ScriptedModel("{}"), "Hi", output_type=output_type)
