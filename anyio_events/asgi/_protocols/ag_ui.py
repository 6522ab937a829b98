"""AG-UI, version 1.0.

Each reply is an assistant message, each block of thinking a reasoning message, and each result a tool message. A
tool's progress, a search and a reply's sources are activities. The client's rules that shape this:

- A run can't finish while a message or a call is open.
- Content for a message that the client has already is added to it. So a stream that is replayed from its start opens
  with a snapshot of the messages before it.
- An activity that has a message's id takes its place, which is how a reply is withdrawn.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from .endings import failure_of
from .requests import approval_id
from .translator import (
    Block,
    Form,
    Frame,
    ReplyIds,
    Shown,
    Subject,
    UiTranslator,
    arguments_of,
    file_of,
    is_text,
    present,
    search_id,
    sources_of,
    text_of,
)

_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}

# Events


class AgUi(UiTranslator):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._open_texts = 0
        self._text_is_open = False
        self._snapshot: list[Frame] | None = None  # until the first block
        self._turn_ids: dict[str, None] = {}  # the messages that a withdrawal would take back, in order
        self._awaiting: list[Form] = []

    def on_start(self) -> None:
        self.emit("RUN_STARTED", threadId=self.subject.chat, runId=self.subject.run)
        if self.subject.earlier is not None:
            self._snapshot = history(self.subject.earlier, ())
            self.emit("MESSAGES_SNAPSHOT", messages=self._snapshot)

    def on_reply_start(self) -> None:
        self._turn_ids = {}

    def on_block_start(self, block: Block) -> None:
        snapshot, self._snapshot = self._snapshot, None
        self._turn_ids[block.id if block.kind == "thinking" else self.reply_id] = None
        if block.kind == "thinking":
            # The client keeps its own reasoning messages through a snapshot that has none, and would add to them.
            if snapshot is not None and not any(each["role"] == "reasoning" for each in snapshot):
                self.emit("MESSAGES_SNAPSHOT", messages=[*snapshot, _reasoning(block.id, "")])
            self.emit("REASONING_START", messageId=block.id)
            self.emit("REASONING_MESSAGE_START", messageId=block.id, role="reasoning")
        elif block.kind == "text":
            self._open_texts += 1
            if not self._text_is_open:
                self._text_is_open = True
                self.emit("TEXT_MESSAGE_START", messageId=self.reply_id, role="assistant")
        else:
            self._end_text()
            self.emit("TOOL_CALL_START", toolCallId=block.id, toolCallName=block.name, parentMessageId=self.reply_id)

    def delta(self, block: Block, text: str) -> Frame:
        if block.kind == "text":
            return {"type": "TEXT_MESSAGE_CONTENT", "messageId": self.reply_id, "delta": text}
        if block.kind == "thinking":
            return {"type": "REASONING_MESSAGE_CONTENT", "messageId": block.id, "delta": text}
        return {"type": "TOOL_CALL_ARGS", "toolCallId": block.id, "delta": text}

    def on_block_end(self, block: Block, content: Form | None) -> None:
        if block.kind == "thinking":
            self.emit("REASONING_MESSAGE_END", messageId=block.id)
            self.emit("REASONING_END", messageId=block.id)
        elif block.kind == "text":
            self._open_texts -= 1  # The message stays open, since all the texts of a reply are one message.
        else:
            self.emit("TOOL_CALL_END", toolCallId=block.id)

    def _end_text(self) -> None:
        if self._text_is_open and not self._open_texts:
            self._text_is_open = False
            self.emit("TEXT_MESSAGE_END", messageId=self.reply_id)

    def _show(self, activity: Frame) -> None:
        self._turn_ids[activity["id"]] = None
        fields = {name: activity[name] for name in ("activityType", "content")}
        self.emit("ACTIVITY_SNAPSHOT", messageId=activity["id"], **fields)

    def on_search(self, search_id: str, queries: Sequence[str], done: bool) -> None:
        self._snapshot = None
        self._show(_activity(search_id, "web_search", queries=queries, done=done))

    def on_reply_end(self, reply: Form) -> None:
        self._end_text()
        for activity in _sources(self.reply_id, reply):
            self._show(activity)

    def on_progress(self, call_id: str, text: str) -> None:
        self._show(_activity(f"{self.reply_id}-{call_id}-progress", "tool_progress", toolCallId=call_id, text=text))

    def on_result(self, message: Form) -> None:
        result = _tool_message(message)
        if self._snapshot is not None:
            self._snapshot = [*self._snapshot, result]
        if self.reply_id or message["toolCallId"] not in self.subject.answered:
            self._turn_ids[result["id"]] = None
            fields = {name: result.get(name) for name in ("toolCallId", "content", "role", "metadata")}
            self.emit("TOOL_CALL_RESULT", messageId=result["id"], **fields)

    def on_awaiting(self, call: Form) -> None:
        self._awaiting.append(call)

    def on_withdrawn(self, message: Form) -> None:
        for message_id in list(self._turn_ids):
            self._show(_activity(message_id, "withdrawn"))
        self._turn_ids = {}

    def on_custom(self, form: Form) -> None:
        self.emit("CUSTOM", name=form["type"], value=form)

    def on_end(self, reason: str, last_reply: Form) -> None:
        if reason in ("error", "max_turns", "budget"):
            cause, text = failure_of(last_reply, reason)
            self.emit("RUN_ERROR", message=text, code=cause)
            return
        outcome: dict[str, Any]
        if reason == "aborted":
            outcome = {"type": "cancelled"}
        elif interrupts := [_interrupt(call) for call in self._awaiting if call["needs"] == "approval"]:
            outcome = {"type": "interrupt", "interrupts": interrupts}
        else:
            pending = [call["toolCallId"] for call in self._awaiting]
            outcome = present({"type": "success", "pendingToolCallIds": pending or None})
        self.emit("RUN_FINISHED", threadId=self.subject.chat, runId=self.subject.run, outcome=outcome)


def refusal(subject: Subject, text: str) -> list[Frame]:
    started = {"type": "RUN_STARTED", "threadId": subject.chat, "runId": subject.run}
    return [started, {"type": "RUN_ERROR", "message": text, "code": "not_awaiting"}]


def _interrupt(call: Form) -> Frame:
    return {
        "id": approval_id(call),
        "reason": "tool_call",
        "toolCallId": call["toolCallId"],
        "message": f"Allow {call['toolName']}?",
        "responseSchema": _APPROVAL_SCHEMA,
    }


# The history


def history(messages: Sequence[Shown], awaiting: Sequence[Form]) -> list[Frame]:
    """AG-UI's ``Message`` objects. A call that awaits approval has its ``interrupt`` in its ``metadata``."""
    written: list[Frame] = []
    reply_ids, calls = ReplyIds(), {}
    for shown in messages:
        form = shown.form
        if form["role"] == "user":
            written.append({"id": shown.id, "role": "user", "content": _written_content(form)})
        elif form["role"] == "toolResult":
            written.append(_tool_message(form))
        else:
            calls = {block["id"]: _call(block) for block in form["content"] if block["type"] == "toolCall"}
            written += _reply(reply_ids.next(shown.id, form), form, list(calls.values()))
    for call in awaiting:
        if call["needs"] == "approval":
            calls[call["toolCallId"]]["metadata"] = {"interrupt": _interrupt(call)}
    return written


def _reply(reply_id: str, reply: Form, calls: list[dict[str, Any]]) -> Iterator[Frame]:
    for index, search in enumerate(reply.get("searches", ())):
        yield _activity(search_id(reply_id, index), "web_search", queries=search.get("queries", []), done=True)
    for index, block in enumerate(reply["content"]):
        if block["type"] == "thinking":
            yield _reasoning(f"{reply_id}-{index}", block["thinking"])
    if (text := text_of(reply)) or calls:
        yield present({"id": reply_id, "role": "assistant", "content": text or None, "toolCalls": calls or None})
    yield from _sources(reply_id, reply)


def _call(block: Form) -> dict[str, Any]:
    function = {"name": block["name"], "arguments": arguments_of(block)}
    return {"id": block["id"], "type": "function", "function": function}


def _reasoning(message_id: str, text: str) -> Frame:
    return {"id": message_id, "role": "reasoning", "content": text}


def _activity(message_id: str, kind: str, **content: Any) -> Frame:
    return {"id": message_id, "role": "activity", "activityType": kind, "content": content}


def _sources(reply_id: str, reply: Form) -> Iterator[Frame]:
    if sources := [present(source) for source in sources_of(reply)]:
        yield _activity(f"{reply_id}-sources", "sources", sources=sources)


def _tool_message(result: Form) -> Frame:
    call_id = result["toolCallId"]
    message = {"id": f"{call_id}-{result.get('timestamp', 0)}", "role": "tool", "toolCallId": call_id}
    metadata = present({"isError": result.get("isError") or None, "details": result.get("details")})
    return present(message | {"content": _written_content(result), "metadata": metadata or None})


def _written_content(message: Form) -> str | list[Frame]:
    if is_text(message):
        return text_of(message)
    return [_written_part(block) for block in message["content"]]


def _written_part(block: Form) -> Frame:
    if (file := file_of(block)) is None:
        return {"type": "text", "text": block["text"]}
    kind = file["mimeType"].partition("/")[0]
    source = {"type": "url", "value": file["url"]} if "url" in file else {"type": "data", "value": file["data"]}
    return present(
        {
            "type": kind if kind in ("image", "audio", "video") else "document",
            "source": source | {"mimeType": file["mimeType"]},
            "metadata": {"filename": file["name"]} if "name" in file else None,
        }
    )
