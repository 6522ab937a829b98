"""What Vercel's AI SDK posts."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from ...agent import Approve, Decision, Deny
from ...llm import TextContent, UserContent
from .requests import (
    ChatRequest,
    FileName,
    Id,
    answer,
    read_approval_id,
    shaped,
    upload_from_url,
    user_message,
)


class _Body(msgspec.Struct, rename="camel"):
    id: Id
    messages: list[Any] = []
    message: Any = None  # in place of all the messages, as the SDK's guide to storing chats has it
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: Id | None = None


class _Approval(msgspec.Struct):
    id: Id
    approved: bool | None = None
    reason: str | None = None


class _Part(msgspec.Struct, rename="camel"):
    type: str
    text: str = ""
    url: str = ""
    media_type: str | None = None
    filename: FileName | None = None
    tool_call_id: str = ""
    state: str = ""
    approval: _Approval | None = None
    provider_executed: bool | None = None
    output: Any = None
    error_text: str = ""


class _Message(msgspec.Struct):
    role: Literal["user", "assistant"]
    parts: list[_Part]
    id: Id | None = None


def request(data: dict[str, Any]) -> ChatRequest:
    body = shaped(data, _Body, "the request")
    regenerate = body.trigger == "regenerate-message"
    newest = body.message or (body.messages[-1] if body.messages else None)
    last = None if newest is None else shaped(newest, _Message, "the last message")
    if last is not None and last.role == "user":
        edited = not regenerate and body.message_id == last.id
        message = user_message(list(_content(last.parts)))
        return ChatRequest(body.id, message, last.id, last.id if edited else None, regenerate)
    if last is None or regenerate:
        return ChatRequest(body.id, message_id=body.message_id, regenerate=regenerate)

    decisions: list[Decision] = []
    asked_at: dict[str, int] = {}
    for part in last.parts:
        if part.type == "step-start":  # Only the last step can await.
            decisions, asked_at = [], {}
        elif part.state == "approval-responded":
            if part.approval is None or part.approval.approved is None:
                raise ValueError("a part in the state 'approval-responded' needs approval.id and approval.approved")
            call_id, asked = read_approval_id(part.approval.id)
            decisions.append(Approve(call_id) if part.approval.approved else Deny(call_id, part.approval.reason))
            asked_at[call_id] = asked
        elif part.state in ("output-available", "output-error") and not part.provider_executed:
            error = part.error_text if part.state == "output-error" else None
            decisions.append(answer(part.tool_call_id, part.output, error))
    return ChatRequest(body.id, decisions=tuple(decisions), asked_at=asked_at)


def _content(parts: Sequence[_Part]) -> Iterator[UserContent]:
    for part in parts:
        if part.type == "text":
            yield TextContent(part.text)
        elif part.type == "file":
            yield upload_from_url(part.url, part.media_type, part.filename)
