"""What an AG-UI client posts."""

from typing import Any, Literal

import msgspec

from ...agent import Approve, Decision, Deny
from ...llm import TextContent, Tool, UserContent
from .requests import (
    ChatRequest,
    FileName,
    Id,
    answer,
    read_approval_id,
    shaped,
    upload,
    upload_from_url,
    user_message,
)


class _Tool(msgspec.Struct):
    name: str
    description: str = ""
    parameters: Any = None  # The protocol allows any JSON here.


class _Resume(msgspec.Struct, rename="camel"):
    interrupt_id: Id
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class _Verdict(msgspec.Struct, forbid_unknown_fields=True):
    """Another field might be edited arguments, and the call must not then run with the old ones."""

    approved: bool
    reason: str | None = None


class _Body(msgspec.Struct, rename="camel"):
    thread_id: Id
    run_id: Id
    messages: list[dict[str, Any]] = []
    tools: list[_Tool] | None = None
    resume: list[_Resume] | None = None


class _Source(msgspec.Struct, rename="camel"):
    type: str
    value: str
    mime_type: str | None = None


class _About(msgspec.Struct):
    filename: FileName | None = None


class _Part(msgspec.Struct):
    type: Literal["text", "image", "audio", "video", "document"]
    text: str = ""
    source: _Source | None = None
    metadata: Any = None


class _Message(msgspec.Struct, rename="camel"):
    id: Id
    content: str | list[_Part]
    tool_call_id: str = ""
    error: str | None = None


def request(data: dict[str, Any]) -> ChatRequest:
    body = shaped(data, _Body, "the request")
    newest = []  # what follows the last reply, newest first
    for each in reversed(body.messages):
        if each.get("role") == "assistant":
            break
        if each.get("role") in ("user", "tool"):
            newest.append(each)

    message = message_id = None
    decisions: list[Decision] = []
    if newest and newest[0]["role"] == "user":
        last = shaped(newest[0], _Message, "the last message")
        message, message_id = user_message(_content(last)), last.id
    else:
        for result in (shaped(each, _Message, "a tool's message") for each in newest if each["role"] == "tool"):
            decisions.append(answer(result.tool_call_id, _content(result), result.error))

    asked_at = {}
    for entry in body.resume or ():
        call_id, asked = read_approval_id(entry.interrupt_id)
        asked_at[call_id] = asked
        decisions.append(_decision(call_id, entry))
    return ChatRequest(
        body.thread_id,
        message,
        message_id,
        decisions=tuple(decisions),
        asked_at=asked_at,
        run_id=body.run_id,
        tools=tuple(map(_tool, body.tools or ())),
    )


def _tool(offered: _Tool) -> Tool:
    schema = offered.parameters if isinstance(offered.parameters, dict) else None
    return Tool(offered.name, offered.description, schema or {"type": "object"})


def _decision(call_id: str, entry: _Resume) -> Decision:
    if entry.status == "cancelled":
        return Deny(call_id)
    payload = {"approved": entry.payload} if isinstance(entry.payload, bool) else entry.payload
    verdict = shaped(payload, _Verdict, 'a payload in resume, which must be like {"approved": true},')
    return Approve(call_id) if verdict.approved else Deny(call_id, verdict.reason)


def _content(message: _Message) -> list[UserContent]:
    if isinstance(message.content, str):
        return [TextContent(message.content)]
    return [TextContent(part.text) if part.type == "text" else _file(part) for part in message.content]


def _file(part: _Part) -> UserContent:
    if part.source is None:
        raise ValueError(f"a part of the type {part.type!r} needs a source")
    name = shaped(part.metadata, _About, "a file's metadata").filename if isinstance(part.metadata, dict) else None
    read = upload if part.source.type == "data" else upload_from_url
    return read(part.source.value, part.source.mime_type, name)
