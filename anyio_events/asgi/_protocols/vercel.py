"""The UI message stream of Vercel's AI SDK, versions 6 and 7.

One answer, with all its turns, is one message, and each reply is a step of it. The client's rules that shape this:

- ``tool-input-available`` makes the browser run the tool, unless it says ``providerExecuted``. So it is sent only once
  we know who runs the call: when the server takes it up, or when the run pauses for it.
- An output for a call that is not in the message is fatal.
- ``error`` and ``abort`` close nothing, and nothing after them counts. So all parts are ended first.
- A client that reconnects empties the message. If the run continues one, its earlier parts are sent again.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec

from ...forms import DENIED
from ...llm import encode_json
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
    file_of,
    is_text,
    present,
    search_id,
    sources_of,
    text_of,
)

_PARTS = {"text": "text", "thinking": "reasoning"}
_DELTA_CHUNKS = {"text": "text-delta", "thinking": "reasoning-delta"}
_FINISH_REASONS = {"stop": "stop", "length": "length", "toolUse": "tool-calls"}
_NEVER_RAN = "The call was not completed."
# The SDK sends decisions only once every call of the step is settled, so one that waits its turn must look settled.
_HELD = "This call waits until the one before it has been decided."

# Events


class Vercel(UiTranslator):
    """For both versions. Version 6 can't take parts back, so a withdrawn step gets a ``data-withdrawn`` part."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._in_step = self._step_has_parts = self._has_replied = False
        self._unannounced: dict[str, Form] = {}  # whole calls, until we know who runs them
        self._unanswered: set[str] = set()  # calls of this stream that have no outcome yet
        self._old_answered = set(subject.answered)
        self._old_failures: dict[str, Form] = {}

    def on_start(self) -> None:
        self.emit("start", messageId=self.subject.reply)
        for shown in self.subject.earlier or ():
            self.follow_message(shown.form)

    def on_reply_start(self) -> None:
        self._report_old_failures()
        self._finish_step()
        self._has_replied, self._step_has_parts = True, False

    def _before_part(self) -> None:
        # Only now, so that a reply that fails with no content leaves no empty step behind.
        if not self._in_step:
            self.emit("start-step")
        self._in_step = self._step_has_parts = True

    def _finish_step(self) -> None:
        if self._in_step:
            self._in_step = False
            self.emit("finish-step")

    def on_block_start(self, block: Block) -> None:
        self._before_part()
        if block.kind == "toolCall":
            self.emit("tool-input-start", toolCallId=block.id, toolName=block.name)
        else:
            self.emit(f"{_PARTS[block.kind]}-start", id=block.id)

    def delta(self, block: Block, text: str) -> Frame:
        if block.kind == "toolCall":
            return {"type": "tool-input-delta", "toolCallId": block.id, "inputTextDelta": text}
        return {"type": _DELTA_CHUNKS[block.kind], "id": block.id, "delta": text}

    def on_block_end(self, block: Block, content: Form | None) -> None:
        if block.kind != "toolCall":
            self.emit(f"{_PARTS[block.kind]}-end", id=block.id)
        elif content is None or "partialJson" in content:
            self._refuse({"id": block.id, "name": block.name, "arguments": (content or {}).get("arguments", {})})
        else:
            self._unannounced[block.id] = content
            self._unanswered.add(block.id)

    def on_search(self, search_id: str, queries: Sequence[str], done: bool) -> None:
        self._before_part()
        call = {"id": search_id, "name": "web_search", "arguments": {"queries": queries}}
        self.emit("tool-input-available", **_input(call), providerExecuted=True)
        if done:
            self.emit("tool-output-available", toolCallId=search_id, output={})

    def on_reply_end(self, reply: Form) -> None:
        self._frames += _sources(self.reply_id, reply)

    # Calls

    def _announce(self, call_id: str, *, on_server: bool) -> bool:
        call = self._unannounced.pop(call_id, None)
        if call is not None:
            self.emit("tool-input-available", **_input(call), providerExecuted=on_server or None)
        return call is not None

    def _refuse(self, call: Form) -> None:
        self.emit("tool-input-error", **_input(call), errorText=_NEVER_RAN, providerExecuted=True)

    def on_execution(self, call_id: str) -> None:
        self._announce(call_id, on_server=True)

    def on_awaiting(self, call: Form) -> None:
        # A call that an earlier run announced is left alone, or the browser would run it, or ask about it, twice.
        approval = call["needs"] == "approval"
        if self._announce(call["toolCallId"], on_server=approval) and approval:
            self.emit("tool-approval-request", approvalId=approval_id(call), toolCallId=call["toolCallId"])
        self._unanswered.discard(call["toolCallId"])

    def on_progress(self, call_id: str, text: str) -> None:
        self.emit("tool-output-available", toolCallId=call_id, output=text, preliminary=True)

    def on_outcome(self, call_id: str, result: Form) -> None:
        if call_id in self._unanswered:
            self._unanswered.remove(call_id)
            self._announce(call_id, on_server=True)
            self._report(call_id, result)
        elif not self._has_replied and call_id not in self._old_answered:
            # The call is from an earlier run. If it failed, a new prompt may be what denied it, and then it belongs
            # to an earlier message. That shows only when the prompt comes.
            self._old_answered.add(call_id)
            if result.get("isError"):
                self._old_failures[call_id] = result
            else:
                self._report(call_id, result)

    def on_result(self, message: Form) -> None:
        self.on_outcome(message["toolCallId"], message)

    def on_user_message(self) -> None:
        self._old_failures.clear()

    def _report_old_failures(self) -> None:
        for call_id, result in self._old_failures.items():
            self._report(call_id, result)
        self._old_failures.clear()

    def _report(self, call_id: str, result: Form) -> None:
        state, fields = _outcome(result)
        self.emit(f"tool-{state}", toolCallId=call_id, **fields)

    # Endings

    def on_withdrawn(self, message: Form) -> None:
        if message["role"] == "assistant" and self._step_has_parts:
            self._step_has_parts = False
            self.withdraw_step()

    def withdraw_step(self) -> None:
        self.emit("data-withdrawn", data={})

    def on_custom(self, form: Form) -> None:
        self.emit(f"data-{form['type']}", data=form)

    def on_end(self, reason: str, last_reply: Form) -> None:
        self._report_old_failures()
        for call_id, call in list(self._unannounced.items()):
            if reason == "reply":  # There is no agent, so the calls are the browser's.
                self._announce(call_id, on_server=False)
            elif reason == "paused":
                self._announce(call_id, on_server=True)
                self.emit("tool-output-error", toolCallId=call_id, errorText=_HELD)
            else:
                self._refuse(call)
        self._finish_step()
        metadata = _metadata(reason, last_reply)
        if metadata is not None:
            self.emit("message-metadata", messageMetadata=metadata)
        if reason == "aborted":
            self.emit("abort")
        elif metadata is not None and "error" in metadata:
            self.emit("error", errorText=metadata["error"])
        else:
            stop_reason = "toolUse" if reason == "paused" else last_reply.get("stopReason", "stop")
            self.emit("finish", finishReason=_FINISH_REASONS.get(stop_reason, "other"))


class Vercel7(Vercel):
    """For version 7 alone, which can take a step's parts back. Version 6 fails on that chunk."""

    def withdraw_step(self) -> None:
        self.emit("reset-step")


def _input(call: Form) -> dict[str, Any]:
    arguments = call["arguments"]
    text = encode_json(arguments).decode()
    return {"toolCallId": call["id"], "toolName": call["name"], "input": arguments if _parses(text) else text}


def _parses(json_text: str) -> bool:
    """The SDK drops the whole stream at a key that could change an object's prototype."""
    return '"__proto__"' not in json_text and not ('"constructor"' in json_text and '"prototype"' in json_text)


def _outcome(result: Form) -> tuple[str, dict[str, Any]]:
    """The state of a call that has ``result``, and the fields that go with it."""
    if result.get("isError"):
        denied = result.get("details") == DENIED
        return ("output-denied", {}) if denied else ("output-error", {"errorText": text_of(result)})
    if result.get("details") is not None or not is_text(result):
        content = [_content_part(block) for block in result["content"]]
        output: object = present({"content": content, "details": result.get("details")})
    else:
        output = text = text_of(result)
        if text.startswith(("{", "[")):  # What a tool returned as a dict or a list is one again.
            with suppress(ValueError, RecursionError):
                output = msgspec.json.decode(text)
    text = encode_json(output).decode()
    return "output-available", {"output": output if _parses(text) else text}


def _sources(reply_id: str, reply: Form) -> Iterator[Frame]:
    for index, source in enumerate(sources_of(reply)):
        part = {"sourceId": f"{reply_id}-source-{index}"}
        if source["url"]:
            yield {"type": "source-url", **part, **present(source)}
        else:
            title = source["title"] or "Document"
            yield {"type": "source-document", **part, "mediaType": "application/octet-stream", "title": title}


def _metadata(reason: str, last_reply: Form) -> dict[str, str] | None:
    """Why an answer ended early, so that a front end can still say so after a reload."""
    if reason in ("error", "max_turns", "budget"):
        return {"stopReason": "error", "error": failure_of(last_reply, reason)[1]}
    if reason == "aborted":
        return {"stopReason": "aborted"}
    return {"stopReason": "length"} if last_reply.get("stopReason") == "length" else None


# The history


def history(messages: Sequence[Shown], awaiting: Sequence[Form]) -> list[Frame]:
    """The SDK's ``UIMessage`` objects."""
    written: list[Frame] = []
    calls: dict[str, dict[str, Any]] = {}
    for (message_id, from_user), group in groupby(messages, lambda each: (each.id, each.form["role"] == "user")):
        forms = [each.form for each in group]
        if from_user:
            parts = [_content_part(block) for form in forms for block in form["content"]]
            written.append({"id": message_id, "role": "user", "parts": parts})
        elif any(form["role"] == "assistant" for form in forms):
            written.append(_answer(message_id, forms, calls))
        else:  # results of an earlier answer's calls, which a new prompt denied
            for form in forms:
                _settle(calls, form)
    for call in awaiting:
        part = calls.pop(call["toolCallId"], {})
        if call["needs"] == "approval":
            part |= {"state": "approval-requested", "approval": {"id": approval_id(call)}}
        else:
            part.pop("providerExecuted", None)
    for part in calls.values() if awaiting else ():
        part |= {"state": "output-error", "errorText": _HELD}
    return written


def _content_part(block: Form) -> Frame:
    if (file := file_of(block)) is None:
        return {"type": "text", "text": block["text"]}
    url = file.get("url") or f"data:{file['mimeType']};base64,{file['data']}"
    return present({"type": "file", "mediaType": file["mimeType"], "filename": file.get("name"), "url": url})


def _answer(message_id: str, forms: Sequence[Form], calls: dict[str, dict[str, Any]]) -> dict[str, Any]:
    parts: list[Frame] = []
    reply_ids, reply = ReplyIds(), forms[0]
    for form in forms:
        if form["role"] == "assistant":
            reply = form
            step = list(_step(reply_ids.next(message_id, reply), reply, calls))
            parts += [{"type": "step-start"}, *step] if step else []
        else:
            _settle(calls, form)
    metadata = _metadata(reply.get("stopReason", "stop"), reply)
    return present({"id": message_id, "role": "assistant", "parts": parts, "metadata": metadata})


def _step(reply_id: str, reply: Form, calls: dict[str, dict[str, Any]]) -> Iterator[Frame]:
    for index, search in enumerate(reply.get("searches", ())):
        part = _call_part(search_id(reply_id, index), "web_search", {"queries": search.get("queries", [])})
        yield part | {"state": "output-available", "output": {}}
    for block in reply["content"]:
        if block["type"] == "toolCall":
            part = _call_part(block["id"], block["name"], block["arguments"])
            if "partialJson" in block:
                part |= {"state": "output-error", "errorText": _NEVER_RAN}
            else:
                calls[block["id"]] = part
            yield part
        else:
            yield {"type": _PARTS[block["type"]], "text": block[block["type"]], "state": "done"}
    yield from _sources(reply_id, reply)


def _call_part(call_id: str, name: str, arguments: Form) -> dict[str, Any]:
    part = {"type": f"tool-{name}", "toolCallId": call_id, "state": "input-available", "input": arguments}
    return part | {"providerExecuted": True}


def _settle(calls: dict[str, dict[str, Any]], result: Form) -> None:
    if (part := calls.pop(result["toolCallId"], None)) is not None:
        part["state"], fields = _outcome(result)
        part |= fields
        if part["state"] == "output-denied":
            part["approval"] = {"id": result["toolCallId"], "approved": False}
