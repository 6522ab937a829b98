"""Reads a reply that a gateway sent whole, as Converse does, by telling it to the decoder as a stream's events."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from anyio_events.provider import MessageWriter, Request, encode_json, payload_parser

from .._shared.claude_replies import CUT
from ._decoder import ConverseDecoder


class _Reasoning(Struct, rename="camel"):
    reasoning_text: dict[str, Any] | None = None
    redacted_content: str | None = None


class _Cited(Struct):
    content: list[dict[str, Any]] | None = None
    citations: list[dict[str, Any]] | None = None


class _Block(Struct, rename="camel"):
    text: str | None = None
    tool_use: dict[str, Any] | None = None
    tool_result: dict[str, Any] | None = None
    reasoning_content: _Reasoning | None = None
    citations_content: _Cited | None = None


class _Message(Struct):
    content: list[_Block]


class _Output(Struct):
    message: _Message


class _Reply(Struct, rename="camel"):
    output: _Output
    stop_reason: str | None = None
    usage: Any = None


_parse = payload_parser(_Reply)


def read_whole(writer: MessageWriter, request: Request, body: bytes) -> None:
    reply = _parse(body)
    feed = ConverseDecoder(writer, request).feed
    blocks = reply.output.message.content
    for index, block in enumerate(blocks):
        for name, fields in _events(block):
            feed(name, encode_json({"contentBlockIndex": index, **fields}))
        if block.tool_use is not None and reply.stop_reason in CUT and block is blocks[-1]:
            writer.end(index, cut=True)  # Its arguments are only those that parsed.
        feed(b"contentBlockStop", encode_json({"contentBlockIndex": index}))
    feed(b"messageStop", encode_json({"stopReason": reply.stop_reason, "usage": reply.usage}))


def _events(block: _Block) -> Iterator[tuple[bytes, dict[str, Any]]]:
    deltas: list[dict[str, Any]] = [{"text": block.text}]
    if (call := block.tool_use) is not None:
        yield b"contentBlockStart", {"start": {"toolUse": call}}
        deltas.append({"toolUse": {"input": encode_json(call.get("input", {})).decode()}})
    if (result := block.tool_result) is not None:
        yield b"contentBlockStart", {"start": {"toolResult": result}}
        deltas.append({"toolResult": result.get("content")})
    if (reasoning := block.reasoning_content) is not None:
        deltas.append({"reasoningContent": reasoning.reasoning_text or {"redactedContent": reasoning.redacted_content}})
    if (cited := block.citations_content) is not None:
        deltas += [*(cited.content or ()), *({"citation": citation} for citation in cited.citations or ())]
    for delta in deltas:
        yield b"contentBlockDelta", {"delta": delta}
