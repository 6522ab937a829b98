"""Schemas, arguments, results, and the order in which calls run."""
# Annotations in quotes are under test here.
# ruff: noqa: UP037

import dataclasses
import datetime
import enum
import functools
import json
import pathlib
import threading
from typing import Annotated, Literal, TypedDict

import anyio
import attrs
import jsonschema
import pydantic
import pytest

from anyio_events import AssistantMessage, ImageContent, TextContent, ToolCall
from anyio_events.agent import Agent, ToolContext, ToolError, ToolResult, tool
from anyio_events.testing import ScriptedModel
from tests.agent.support import call, check_run, echo, record, results, texts

pytestmark = pytest.mark.anyio


async def run(tools, *calls, **options):
    agent = Agent(ScriptedModel(list(calls), "ok"), tools=tools, **options)
    events = record(agent)
    new = await agent.prompt("go")
    check_run(events)
    assert new[-1].text == "ok"
    return results(new)


class Color(enum.Enum):
    RED = "red"


@attrs.define
class Point:
    x: int


@dataclasses.dataclass
class Box:
    corners: list[Point]


class Flags(TypedDict):
    on: bool


class Cat(pydantic.BaseModel):
    lives: int = pydantic.Field(le=9)


class Dog(pydantic.BaseModel):
    tricks: list[str]


def taking(hint):
    def function(value): ...

    function.__annotations__ = {"value": hint}
    return tool(function)


@pytest.mark.parametrize(
    ("hint", "good", "converted", "bad"),
    [
        (int, 3, 3, "three"),
        (Color, "red", Color.RED, "blue"),
        (Literal["a", "b"], "a", "a", "c"),
        (datetime.date, "2020-01-02", datetime.date(2020, 1, 2), "soon"),
        (pathlib.Path | None, "a/b", pathlib.Path("a/b"), 3),
        (Point, {"x": 1}, Point(1), {}),
        (Point | None, {"x": 1}, Point(1), {"x": 1, "y": 2}),
        (Box, {"corners": [{"x": 1}]}, Box([Point(1)]), {"corners": [{"x": 1, "y": 2}]}),
        (Flags, {"on": True}, {"on": True}, {"on": True, "off": True}),
        (dict[str, Point], {"any": {"x": 1}}, {"any": Point(1)}, {"any": {"x": 1, "y": 2}}),
        (dict, {"any": {"thing": 1}}, {"any": {"thing": 1}}, []),
        (Cat, {"lives": 9}, Cat(lives=9), {"lives": 10}),
        (list[Cat], [{"lives": 1}], [Cat(lives=1)], [{"lives": 1, "tail": 1}]),
        (Cat | None, None, None, {"lives": 10}),
        (Cat | Dog, {"tricks": []}, Dog(tricks=[]), {"tricks": 1}),
        (Cat | str, "stray", "stray", {"lives": 10}),
        (Annotated[int, pydantic.Field(gt=0)], 1, 1, 0),
        (pydantic.HttpUrl, "https://a.example/", pydantic.HttpUrl("https://a.example/"), "no"),
    ],
    ids=str,
)
def test_arguments_are_validated_and_converted(hint, good, converted, bad):
    made = taking(hint)
    jsonschema.validate({"value": good}, made.parameters)
    assert made.validate({"value": good}) == {"value": converted}
    with pytest.raises(ValueError, match="value"):
        made.validate({"value": bad})


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def search(context: ToolContext, query: "str", limit: Annotated[int, "How many."] = 5) -> "Undefined":  # noqa: F821
        """Search the index.

        It is slow.

        Args:
            query: What to look for.
        """
        return query

    assert (search.name, search.description) == ("search", "Search the index.\n\nIt is slow.")
    assert search.parameters == {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What to look for."},
            "limit": {"type": "integer", "description": "How many.", "default": 5},
        },
        "required": ["query"],
        "additionalProperties": False,
    }
    assert search(ToolContext(), "direct") == "direct"


def test_the_other_sections_of_a_docstring_are_kept():
    def function(sql: str):
        """Run a query.

        Note:
            Never use DROP.

        Args:
            sql: The query.

        Returns:
            Rows, as JSON.
        """

    assert "Never use DROP." in tool(function).description
    assert "Rows, as JSON." in tool(function).description


async def test_a_default_may_be_a_pydantic_field():
    @tool
    async def page(size: int = pydantic.Field(10, le=50, description="Rows."), at: int = pydantic.Field(ge=0)):
        return [size, at]

    answers = await run([page], call("page", at=1), call("page", at=1, size=51), call("page"))
    assert [each.is_error for each in answers] == [False, True, True]
    assert answers[0].text == "[10,1]"


async def test_methods_partials_and_callable_objects():
    class Store:
        async def get(self, key: str, /, user: str = "nobody"):
            return f"{user}:{key}"

        __call__ = get

    bound = tool(functools.partial(Store().get, user="ann"), name="bound")
    tools = [tool(Store().get), bound, tool(Store(), name="object")]
    calls = [call(each.name, key="k") for each in tools]
    *good, overriding = await run(tools, *calls, call("bound", key="k", user="root"))
    assert texts(good) == ["nobody:k", "ann:k", "nobody:k"]
    assert overriding.is_error


async def test_mistakes_go_back_to_the_model():
    answers = await run([echo], call("echo", txt="a"), call("echo", text=[]), call("ehco"))
    assert all(each.is_error for each in answers)
    assert "`txt`" in answers[0].text and "fields are: text" in answers[0].text
    assert "Expected `str`, got `array` - at `$.text`" in answers[1].text
    assert "tools are: echo" in answers[2].text


async def test_a_raw_schema_is_validated_and_the_tool_gets_a_copy():
    @tool(parameters={"type": "object", "properties": {"items": {"type": "array"}}, "required": ["items"]})
    async def drain(**arguments):
        return arguments["items"].pop()

    agent = Agent(ScriptedModel([call("drain", items=[7]), call("drain")], "ok"), tools=[drain])
    _, reply, good, bad, _ = await agent.prompt("go")
    assert (good.text, reply.tool_calls[0].arguments) == ("7", {"items": [7]})
    assert bad.is_error and "'items' is a required property" in bad.text


IMAGE = ImageContent(b"png", "image/png")


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (None, []),
        (["a", "b"], ['["a","b"]']),
        ({"at": Point(1), "cat": Cat(lives=1)}, ['{"at":{"x":1},"cat":{"lives":1}}']),
        (range(3), ["[0,1,2]"]),
        ({"keys": {"a": 1}.keys(), "path": pathlib.PurePath("a")}, ['{"keys":["a"],"path":"a"}']),
        ([IMAGE, {"width": 1}], [IMAGE, '{"width":1}']),
        ({(1, 2): 3}, ["{(1, 2): 3}"]),
        (["see", IMAGE], ["see", IMAGE]),
        (ToolResult(IMAGE, details={"a": 1}), [IMAGE]),
    ],
    ids=str,
)
async def test_what_a_tool_may_return(value, content):
    [result] = await run([tool(lambda: value, name="get")], call("get"))
    assert list(result.content) == [TextContent(each) if isinstance(each, str) else each for each in content]
    assert (result.is_error, result.details) == (False, getattr(value, "details", None))


async def test_one_parallel_tool_raises_and_its_siblings_finish_and_results_are_in_call_order():
    failed = anyio.Event()

    @tool
    async def slow():
        await failed.wait()
        await anyio.wait_all_tasks_blocked()
        return "finished"

    @tool
    async def broken(plain: bool):
        failed.set()
        raise ToolError("Try later.") if plain else ExceptionGroup("", [KeyError("k")])

    answers = await run([slow, broken], call("slow"), call("broken", plain=False), call("broken", plain=True))
    assert [(a.text, a.is_error) for a in answers] == [
        ("finished", False),
        ("KeyError", True),
        ("Try later.", True),
    ]


@pytest.mark.parametrize("limit", [None, 2])
async def test_a_sequential_tool_is_a_barrier_and_a_limit_holds(limit):
    running, seen = set(), {}

    async def step(name: str):
        running.add(name)
        seen[name] = set(running)
        for _ in range(20):
            await anyio.lowlevel.checkpoint()
            seen[name] |= running
            assert len(running) <= (limit or 3)
        running.remove(name)

    tools = [tool(step), tool(step, name="alone", sequential=True)]
    calls = [call("alone" if name == "S" else "step", name=name) for name in "abScde"]
    assert not any(each.is_error for each in await run(tools, *calls, max_parallel_tools=limit))
    assert (seen["a"], seen["S"]) == ({"a", "b"}, {"S"})
    assert seen["c"] | seen["e"] == {"c", "d", "e"}


async def test_timeouts():
    release = threading.Event()
    tools = [
        tool(anyio.sleep_forever, timeout=0.01),
        tool(lambda: release.wait(), name="stuck", timeout=0.01, abandon_on_cancel=True),
    ]
    answers = await run(tools, call("sleep_forever"), call("stuck"))
    release.set()
    assert all(each.is_error and "timed out after 0.01 seconds" in each.text for each in answers)


async def test_progress_from_a_task_and_from_a_thread():
    kept = []

    @tool(sequential=True)
    async def task(context: ToolContext):
        kept.append(context)
        await context.progress(ToolResult("half", details=0.5))

    @tool
    def thread(context: ToolContext):
        context.progress_from_thread(context.tool_call_id)
        return threading.current_thread() is threading.main_thread()

    second = call("thread")
    agent = Agent(ScriptedModel([call("task"), second], "ok"), tools=[task, thread])
    events = record(agent)
    assert texts(results(await agent.prompt("go"))) == ["", "false"]
    await kept[0].progress("too late")
    check_run(events)
    updates = [event.partial_result for event in events if event.type == "tool_execution_update"]
    assert updates == [ToolResult("half", details=0.5), ToolResult(second.id)]


def test_functions_that_cannot_be_tools():
    def method(self): ...

    def generator():
        yield

    for function, options, message in [
        (lambda: None, {}, "give name="),
        (lambda **rest: None, {"name": "a"}, "no schema"),
        (lambda: None, {"name": "a", "timeout": 1}, "abandon_on_cancel"),
        (lambda: None, {"name": "a", "parameters": {"type": 1}}, "not a valid JSON Schema"),
        (method, {}, "from an instance"),
        (generator, {}, "generator"),
        ("name", {}, "takes a function"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tool(function, **options)
    with pytest.raises(TypeError, match="parameter 'value' of function"):
        taking(threading.Thread)


async def test_an_iterator_is_read_to_its_end_and_a_sync_tools_in_its_thread():
    loop_thread = threading.get_ident()

    def lazy():
        return (threading.get_ident() == loop_thread for _ in range(2))

    async def failing():
        return map(int, ["1", "x"])

    listed, failed = await run([tool(lazy), tool(failing)], call("lazy"), call("failing"))
    assert (listed.text, failed.is_error) == ("[false,false]", True)


def test_quoted_annotations_may_name_the_classes_of_enclosing_functions():
    @dataclasses.dataclass
    class Local:
        x: int

    def from_elsewhere(function):
        Local = Color = None  # noqa: F841
        return tool(function)

    class Owner:
        def method(self, value: "list[Local]", color: "Color"): ...

    @tool(sequential=True)
    def direct(value: "Local"): ...

    assert direct.validate({"value": {"x": 1}}) == {"value": Local(1)}
    converted = from_elsewhere(Owner().method).validate({"value": [{"x": 1}], "color": "red"})
    assert converted == {"value": [Local(1)], "color": Color.RED}


def test_an_unknown_name_matters_only_where_a_schema_is_made_of_it():
    with pytest.raises(TypeError, match=r"parameter 'value' .*'Missing' is not defined"):
        taking("Missing")

    def function(value: "Missing"): ...  # noqa: F821

    assert tool(function, parameters={"type": "object"}).validate({"value": 1}) == {"value": 1}


async def test_messages_that_a_tool_returns_keep_the_arguments_of_their_calls():
    child = tool(lambda: {"said": [AssistantMessage([ToolCall("i", "add", {"x": 1})])]}, name="child")
    [result] = results(await Agent(ScriptedModel(call("child"), "ok"), tools=[child]).prompt("go"))
    assert json.loads(result.text)["said"][0]["content"][0]["arguments"] == {"x": 1}
