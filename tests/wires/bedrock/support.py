"""Models and replies of the Converse API."""

import json
import struct
from zlib import crc32

from tests.wires.support import plain_model, request_body

from .rules import check_request

API = "bedrock-converse-stream"
CLAUDE = {"bedrock_reasoning": "claude", "cache_points": True, "result_status": True, "result_images": True}


def model(**quirks):
    return plain_model(API, quirks=quirks)


MODEL = model()


async def checked_body(model=MODEL, context="Hi", **settings):
    body = await request_body(model, context, **settings)
    check_request(body)
    return body


def header(name, value):
    return bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()


def prelude(size, headers_size):
    sizes = struct.pack(">II", size, headers_size)
    return sizes + struct.pack(">I", crc32(sizes))


def frame(headers, payload):
    data = prelude(16 + len(headers) + len(payload), len(headers)) + headers + payload
    return data + struct.pack(">I", crc32(data))


def event(name, **fields):
    return frame(header(":event-type", name) + header(":message-type", "event"), json.dumps(fields).encode())


def exception(name, **fields):
    return frame(header(":exception-type", name) + header(":message-type", "exception"), json.dumps(fields).encode())


def start(index, **fields):
    return event("contentBlockStart", contentBlockIndex=index, start=fields)


def delta(index, **fields):
    return event("contentBlockDelta", contentBlockIndex=index, delta=fields)


def stop(index):
    return event("contentBlockStop", contentBlockIndex=index)


def text(index, *pieces):
    return b"".join(delta(index, text=piece) for piece in pieces) + stop(index)


def call(index, *pieces, id="tooluse_1", name="lookup", **fields):
    deltas = b"".join(delta(index, toolUse={"input": piece}) for piece in pieces)
    return start(index, toolUse={"toolUseId": id, "name": name, **fields}) + deltas + stop(index)


OPENING = event("messageStart", role="assistant")
METADATA = event("metadata", usage={"inputTokens": 10, "outputTokens": 5, "totalTokens": 15})


def reply(*frames, reason="end_turn"):
    return OPENING + b"".join(frames) + event("messageStop", stopReason=reason) + METADATA
