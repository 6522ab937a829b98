"""Writes replies in OpenAI's forms, and finds the requests that follow them."""

import json

from anyio_events import Context, ToolResultMessage, UserMessage
from tests.wires.support import load_recording, plain_model, request_body


def sse(*payloads):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in payloads).encode()


def chunk(finish_reason=None, **delta):
    return {"id": "chatcmpl-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def call(index=None, id=None, name=None, arguments=None):
    return chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def recorded(path):
    """A recording's description, body and model."""
    described, body = load_recording(path)
    return described, body, plain_model(described["api"], described.get("model") or "unknown", described["vendor"])


async def next_request(model, reply, **settings):
    """The request that sends ``reply`` back, with results for its calls and a further question."""
    results = [ToolResultMessage(each.id, each.name, "done") for each in reply.tool_calls]
    return await request_body(model, Context([UserMessage("Hi"), reply, *results, UserMessage("And?")]), **settings)


def deltas(events):
    return [event.delta for event in events if hasattr(event, "delta")]
