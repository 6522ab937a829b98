"""Our own protocol. Its events are the forms themselves, so only its requests and its history are here."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from ...agent import Approve, Decision, Deny
from ...llm import TextContent, UserContent
from .requests import ChatRequest, FileName, Id, answer, shaped, upload, user_message
from .translator import Form, Frame, Shown


class _Block(msgspec.Struct, rename="camel"):
    type: Literal["text", "image", "file"]
    text: str = ""
    data: str | None = None
    mime_type: str | None = None
    name: FileName | None = None
    file: dict[str, Any] | None = None  # as in the history, where a file is a key of a note or of an image


class _Message(msgspec.Struct):
    content: str | list[_Block]
    role: Literal["user"] = "user"


class _Decision(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    type: Literal["approve", "deny", "answer"]
    tool_call_id: Id
    asked_at: int | None = None
    reason: str | None = None
    result: Any = None
    error: str | None = None


class _Body(msgspec.Struct, rename="camel"):
    id: Id
    message: str | _Message | None = None
    message_id: Id | None = None
    replaces: Id | None = None
    regenerate: bool = False
    decisions: list[_Decision] = []


def request(data: dict[str, Any]) -> ChatRequest:
    body = shaped(data, _Body, "the request")
    if (body.message is not None) + body.regenerate + bool(body.decisions) != 1:
        raise ValueError("the request must have exactly one of message, regenerate and decisions")
    content = body.message.content if isinstance(body.message, _Message) else body.message
    if isinstance(content, str):
        content = [_Block("text", content)]
    return ChatRequest(
        body.id,
        None if content is None else user_message([_content(block) for block in content]),
        body.message_id,
        body.replaces,
        body.regenerate,
        tuple(map(_decision, body.decisions)),
        {each.tool_call_id: each.asked_at for each in body.decisions if each.asked_at is not None},
    )


def _content(block: _Block) -> UserContent:
    if block.file is not None:
        file = shaped(block.file | {"type": "file", "file": None}, _Block, "a file")
        block = msgspec.structs.replace(file, data=file.data or block.data)
    if block.type == "text":
        return TextContent(block.text)
    if block.data is None:
        raise ValueError("a file must be sent whole, as data in base64; links and file ids are not taken")
    return upload(block.data, block.mime_type, block.name)


def _decision(decision: _Decision) -> Decision:
    if decision.type == "answer":
        return answer(decision.tool_call_id, decision.result, decision.error)
    return (
        Approve(decision.tool_call_id) if decision.type == "approve" else Deny(decision.tool_call_id, decision.reason)
    )


def history(messages: Sequence[Shown], awaiting: Sequence[Form]) -> list[Frame]:
    """The messages' forms, each with its ``id``. The last reply has the ``tool_awaiting`` forms under ``awaiting``."""
    written = [{**shown.form, "id": shown.id} for shown in messages]
    if awaiting:
        next(each for each in reversed(written) if each["role"] == "assistant")["awaiting"] = awaiting
    return list(written)
