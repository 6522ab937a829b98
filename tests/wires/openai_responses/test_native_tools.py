"""Custom tools and apply_patch, which the caller runs."""

import httpx
import pytest
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from anyio_events import Client, Context, Tool, ToolResultMessage
from anyio_events.agent import Agent, tool
from tests.wires.openai_chat.sdk_types import check_type
from tests.wires.openai_chat.support import sse
from tests.wires.support import decode, exchange, plain_model, request_body

from .rules import check_request
from .support import MODEL, added, done, ending, event, message

pytestmark = pytest.mark.anyio

GRAMMAR = {"type": "grammar", "syntax": "regex", "definition": ".*"}
SQL = Tool("sql", "Runs SQL.", {"properties": {"query": {}}}, native={MODEL.api: {"type": "custom", "format": GRAMMAR}})
PATCH = Tool("patch", "Edits.", {"type": "object"}, native={MODEL.api: {"type": "apply_patch"}})
CONTEXT = Context("Hi", tools=[SQL, PATCH])
TEXT = '+"a"\n\\🦉'
PIECES = ['+"a', '"\n\\\ud83e', "\udd89"]


def custom(text):
    return {"type": "custom_tool_call", "id": "ctc_1", "call_id": "1", "name": "sql", "input": text}


def patch(diff=None):
    operation = {"type": "delete_file"} if diff is None else {"type": "create_file", "diff": diff}
    return {
        "type": "apply_patch_call",
        "id": "apc_1",
        "call_id": "1",
        "status": "completed",
        "operation": {**operation, "path": "a"},
    }


def streamed(item, family, pieces=PIECES):
    return [added(item("")), *[event(f"{family}.delta", delta=piece) for piece in pieces]]


async def checked(context, model=MODEL, **settings):
    body = await request_body(model, context, **settings)
    check_request(body)
    check_type(body, ResponseCreateParamsStreaming)
    return body


async def test_they_are_declared_in_openais_form_and_as_functions_elsewhere():
    body = await checked(CONTEXT, tool_choice="sql")
    assert body["tools"] == [
        {"type": "custom", "name": "sql", "description": "Runs SQL.", "format": GRAMMAR},
        {"type": "apply_patch"},
    ]
    assert body["tool_choice"] == {"type": "custom", "name": "sql"}
    assert (await checked(CONTEXT, tool_choice="patch"))["tool_choice"] == {"type": "apply_patch"}
    body = await checked(CONTEXT, plain_model(MODEL.api, quirks={"custom_tools": False}))
    assert [each["type"] for each in body["tools"]] == ["function", "function"]


@pytest.mark.parametrize(
    ("before", "item", "name", "arguments"),
    [
        (streamed(custom, "custom_tool_call_input"), custom(TEXT), "sql", {"query": TEXT}),
        (streamed(custom, "custom_tool_call_input", PIECES[:1]), custom(TEXT), "sql", {"query": TEXT}),
        ([], custom(""), "sql", {"query": ""}),
        (streamed(patch, "apply_patch_call_operation_diff"), patch(TEXT), "patch", patch(TEXT)["operation"]),
        ([], patch(), "patch", patch()["operation"]),
    ],
)
async def test_a_call_is_like_any_other_and_goes_back_as_it_came(before, item, name, arguments):
    reply = await decode(MODEL, sse(*before, done(item), ending(item)), context=CONTEXT)
    assert (reply.stop_reason, [(call.name, call.arguments) for call in reply.tool_calls]) == (
        "toolUse",
        [(name, arguments)],
    )

    history = Context(["Hi", reply, ToolResultMessage("1", name, "No.", is_error=True)], tools=CONTEXT.tools)
    _, call, result = (await checked(history))["input"]
    status = {"status": "failed"} if name == "patch" else {}
    assert (call, result) == (item, {"type": f"{item['type']}_output", "call_id": "1", "output": "No.", **status})
    assert (await checked(history, plain_model(MODEL.api, "other")))["input"][1]["type"] == "function_call"


@pytest.mark.parametrize(
    "end",
    [
        [],
        [ending(status="incomplete")],
        [done({**custom(TEXT), "status": "incomplete"})],
        [done(custom("x"))],
        [done(custom(TEXT)), ending(custom(TEXT), status="incomplete")],
        [ending(custom(TEXT), status="incomplete")],
        [ending({**custom(TEXT), "status": "in_progress"}, status="failed")],
    ],
)
async def test_a_call_that_was_cut_is_never_whole(end):
    reply = await decode(MODEL, sse(*streamed(custom, "custom_tool_call_input"), *end), context=CONTEXT)
    assert [(call.complete, call.arguments) for call in reply.content] == [(False, {"query": TEXT})]


async def test_only_the_last_call_can_have_been_cut_by_the_token_limit():
    calls = [custom("a"), {**patch("+b"), "call_id": "2", "status": "in_progress"}]
    reply = await decode(MODEL, sse(ending(*calls, status="incomplete")), context=CONTEXT)
    assert [call.complete for call in reply.content] == [True, False]


async def test_a_custom_call_that_the_server_ran_is_not_ours():
    model = plain_model(MODEL.api, quirks={"custom_tools": False})
    reply = await decode(model, sse(*streamed(custom, "custom_tool_call_input"), done(custom(TEXT)), ending()))
    assert (reply.stop_reason, reply.content) == ("stop", ())


@pytest.mark.parametrize("kind", ["custom", "computer"])
async def test_a_declaration_that_cannot_work_is_refused(kind):
    declared = Tool("t", "", {"properties": {"a": {}, "b": {}}}, native={MODEL.api: {"type": kind}})
    events, request = await exchange(MODEL, context=Context("Hi", tools=[declared]))
    assert (request, events[-1].error.failure.kind) == (None, "invalid_request")


async def test_an_agent_runs_their_handlers():
    ran = []

    @tool(native={MODEL.api: {"type": "apply_patch"}})
    async def edit(type: str, path: str, diff: str = "") -> str:
        """Edit a file."""
        ran.append((type, path, diff))
        return "Done."

    @tool(native={MODEL.api: {"type": "custom"}})
    async def sql(query: str) -> str:
        """Run SQL."""
        ran.append(query)
        return "One row."

    replies = iter([patch(TEXT), custom(TEXT), message("Hi")])
    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=sse(ending(next(replies)))))
    async with httpx.AsyncClient(transport=transport) as http, Client(http_client=http) as client:
        agent = Agent(MODEL, tools=[edit, sql], client=client)
        await agent.prompt("Go")
    assert (ran, agent.end_reason) == ([("create_file", "a", TEXT), TEXT], "done")
