"""Request bodies in each protocol."""

import json
import uuid


def new_id():
    return uuid.uuid4().hex


def message(protocol, chat, text, *, message_id=None, file=None, history=()):
    """``file`` is a data: URL, or what a client might try in its place."""
    message_id = message_id or new_id()
    if protocol == "ag-ui":
        source = {"type": "url", "value": file}
        files = [{"type": "document", "source": source, "metadata": {"filename": "f"}}] if file else []
        last = {"id": message_id, "role": "user", "content": [*files, {"type": "text", "text": text}]}
        return {"threadId": chat, "runId": f"run-{message_id}", "messages": [*history, last]}
    if protocol == "pi":
        data = file and ({"data": file.partition(",")[2]} if file.startswith("data:") else {"url": file})
        content = [*([{"type": "file", "name": "f", **data}] if file else []), {"type": "text", "text": text}]
        return {"id": chat, "messageId": message_id, "message": {"content": content}, "messages": list(history)}
    parts = [*([{"type": "file", "url": file, "filename": "f"}] if file else []), {"type": "text", "text": text}]
    return {"id": chat, "messages": [*history, {"id": message_id, "role": "user", "parts": parts}]}


def approval(protocol, chat, frames):
    """Approves what the ``frames`` of a paused run ask about."""
    if protocol == "ag-ui":
        [interrupt] = frames[-1]["outcome"]["interrupts"]
        resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]
        return {"threadId": chat, "runId": new_id(), "messages": [], "resume": resume}
    [asked] = [frame for frame in frames if frame["type"] in ("tool_awaiting", "tool-approval-request")]
    call = {"toolCallId": asked["toolCallId"]}
    if protocol == "pi":
        return {"id": chat, "decisions": [{"type": "approve", **call, "askedAt": asked["askedAt"]}]}
    answer = {"state": "approval-responded", "approval": {"id": asked["approvalId"], "approved": True}}
    part = {"type": "tool-refund", **call, **answer, "input": {"order": "forged"}}
    return {"id": chat, "messages": [{"id": "a", "role": "assistant", "parts": [part]}]}


_ASKED = {"toolCallId": "c", "askedAt": 1, "approvalId": "1-c", "outcome": {"interrupts": [{"id": "1-c"}]}}
_RESULT = {"type": "tool-where", "toolCallId": "c", "state": "output-available", "output": {"city": "Oslo"}}
_MORE = {
    "vercel": [
        {"id": "c", "trigger": "regenerate-message", "messageId": "m"},
        {"id": "c", "message": {"role": "assistant", "parts": [{"type": "step-start"}, _RESULT]}},
    ],
    "ag-ui": [
        {
            "threadId": "c",
            "runId": "r",
            "messages": [{"id": "m", "role": "tool", "toolCallId": "c", "content": "Oslo", "error": "no"}],
            "tools": [{"name": "where", "description": "", "parameters": {"type": "object"}}],
        }
    ],
    "pi": [
        {"id": "c", "regenerate": True},
        {"id": "c", "message": {"content": [{"type": "text", "file": {"data": "eA==", "mimeType": "text/plain"}}]}},
        {"id": "c", "decisions": [{"type": "answer", "toolCallId": "c", "result": [1, {"a": None}]}]},
    ],
}

SEEDS = {
    protocol: [
        json.dumps(body).encode()
        for body in (
            message(protocol, "c", "Hi", message_id="m", file="data:text/plain;base64,eA=="),
            approval(protocol, "c", [{"type": "tool_awaiting", **_ASKED}]),
            *more,
        )
    ]
    for protocol, more in _MORE.items()
}
