"""Models and replies of the Messages API."""

import json

from tests.wires.support import plain_model, request_body

from .rules import check_request

API = "anthropic-messages"


def model(**quirks):
    return plain_model(API, quirks=quirks)


MODEL = model()


async def checked_body(model=MODEL, context="Hi", **settings):
    body = await request_body(model, context, **settings)
    check_request(body)
    return body


def sse(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def start(index, type, **fields):
    return {"type": "content_block_start", "index": index, "content_block": {"type": type, **fields}}


def delta(index, type, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": type, **fields}}


def stop(index, **fields):
    return {"type": "content_block_stop", "index": index, **fields}


def text(index, *pieces):
    return [start(index, "text", text=""), *(delta(index, "text_delta", text=piece) for piece in pieces), stop(index)]


def call(index, *pieces, id="toolu_1", type="tool_use", name="lookup", **fields):
    deltas = [delta(index, "input_json_delta", partial_json=piece) for piece in pieces]
    return [start(index, type, **{"id": id, "name": name, "input": {}, **fields}), *deltas, stop(index)]


def opening(**fields):
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    return {"type": "message_start", "message": {**message, **fields}}


def ending(reason, usage=None, **fields):
    return {"type": "message_delta", "delta": {"stop_reason": reason, **fields}, "usage": usage or {"output_tokens": 5}}


END = {"type": "message_stop"}


def reply(*events, reason="end_turn"):
    return sse(opening(), *events, ending(reason), END)
