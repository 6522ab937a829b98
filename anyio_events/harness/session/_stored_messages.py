"""Messages of any role, to and from the JSON that a session stores."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Set
from typing import Any, get_args

import attrs
import msgspec

from ...llm import (
    AssistantMessage,
    ImageContent,
    Message,
    Model,
    StopReason,
    TextContent,
    ToolResultMessage,
    Usage,
    UserMessage,
    encode_json,
    from_json,
    json_form,
)

_CLASSES: dict[str, type[Message]] = {"assistant": AssistantMessage, "toolResult": ToolResultMessage}
_MAX_DEPTH = 200
_USER_BLOCKS = (TextContent.type, ImageContent.type)
_BLOCKS = {
    "user": _USER_BLOCKS,
    "custom": _USER_BLOCKS,
    "toolResult": _USER_BLOCKS,
    "assistant": ("text", "thinking", "toolCall"),
}
# How pi words these roles for a model is part of its format: a session must mean the same in both programs.
_SUMMARIES = {
    "compactionSummary": "The conversation history before this point was compacted into the following summary:"
    "\n\n<summary>\n{}\n</summary>",
    "branchSummary": "The following is a summary of a branch that this conversation came back from:"
    "\n\n<summary>\n{}</summary>",
}
# pi checks nothing inside a message, so a reply that an application made up may lack these.
_UNSTATED = {**msgspec.to_builtins(json_form(AssistantMessage())), "timestamp": 0}
_KNOWN_ROLES = {*_BLOCKS, *_SUMMARIES, "bashExecution"}


class _Shell(msgspec.Struct, rename="camel"):
    command: str
    output: str | None = None
    exit_code: int | None = None
    cancelled: bool | None = None
    truncated: bool | None = None
    full_output_path: str | None = None

    def text(self) -> str:
        parts = [f"Ran `{self.command}`\n" + (f"```\n{self.output}\n```" if self.output else "(no output)")]
        if self.cancelled:
            parts.append("(command cancelled)")
        elif self.exit_code:
            parts.append(f"Command exited with code {self.exit_code}")
        if self.truncated and self.full_output_path:
            parts.append(f"[Output truncated. Full output: {self.full_output_path}]")
        return "\n\n".join(parts)


def load_message(data: dict[str, Any]) -> object:
    """A message for the model, or ``data`` itself if it isn't meant for one. Raises ``ValueError``."""
    role = data.get("role")
    if not isinstance(role, str):
        raise ValueError("its message has no role")
    if role not in _KNOWN_ROLES or (role == "bashExecution" and data.get("excludeFromContext")):
        return data
    content = data.get("content")
    if role in _SUMMARIES:
        content = _SUMMARIES[role].format(msgspec.convert(data.get("summary"), str))
    elif role == "bashExecution":
        content = msgspec.convert(data, _Shell).text()
    elif isinstance(content, list):
        content = [block for block in content if not _is_from_the_future(block, _BLOCKS[role])]
    shape, role = (_CLASSES[role], role) if role in _CLASSES else (UserMessage, "user")
    known = {**(_UNSTATED if shape is AssistantMessage else {}), **data, "content": content, "role": role}
    if isinstance(timestamp := data.get("timestamp"), float):
        known["timestamp"] = int(timestamp)
    if isinstance(usage := data.get("usage"), dict):
        known["usage"] = _known_usage(usage)
    if isinstance(reason := data.get("stopReason"), str) and reason not in get_args(StopReason):
        known |= {"stopReason": "stop", "rawStopReason": reason}
    return from_json(known, shape)


def load_usage(data: object) -> Usage:
    """The usage that an entry states. One that is missing or can't be read counts for nothing."""
    try:
        return from_json(_known_usage(data), Usage) if isinstance(data, dict) else Usage()
    except ValueError:
        return Usage()


def _known_usage(usage: dict[str, Any]) -> dict[str, Any]:
    """JavaScript writes null for NaN, which is what pi's cost comes to when a model lacks a price."""
    known = {name: value for name, value in usage.items() if value is not None}
    if isinstance(cost := usage.get("cost"), dict):
        known["cost"] = None if None in cost.values() else _UNSTATED["usage"]["cost"] | cost
    return {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0} | known


def _is_from_the_future(block: object, kinds: tuple[str, ...]) -> bool:
    return isinstance(block, dict) and isinstance(block.get("type"), str) and block["type"] not in kinds


def as_sent(message: Any) -> Message | None:
    """What a model gets for anything that a history holds."""
    if isinstance(message, Message):
        return message
    sent = message.to_message() if hasattr(message, "to_message") else None
    return UserMessage(sent) if isinstance(sent, str) else sent


def message_form(message: object) -> object:
    """What to store for ``message``, which may be of the application's own type."""
    if isinstance(message, ToolResultMessage):
        return json_form(attrs.evolve(message, details=storable(message.details)))
    if isinstance(message, UserMessage | AssistantMessage):
        return json_form(message)
    fields = _fields(message)
    if fields is None:
        fields = {name: value for name, value in getattr(message, "__dict__", {}).items() if name[:1] != "_"}
    data = storable(fields or {"value": message})
    if (sent := as_sent(message)) is not None:
        # Its class won't be there when the file is read, but what the model got must be.
        form = msgspec.to_builtins(message_form(sent), enc_hook=storable)
        if isinstance(sent, UserMessage):
            return form | {"role": "custom", "customType": type(message).__name__, "display": True, "details": data}
        return form | {"custom": data}
    role = data.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)
    if isinstance(role, str) and role not in _KNOWN_ROLES:
        return {**data, "role": role}
    # Under one of pi's roles, it would be read back as something else, or as damage.
    return {**data, "role": type(message).__name__} if role is None else {"role": type(message).__name__, "value": data}


def storable(value: object, parents: tuple[int, ...] = ()) -> Any:
    """``value`` as JSON. What JSON has no form for is stored as its ``repr``, so that nothing fails to be saved."""
    if value is None or type(value) in (str, bool, float):
        return value
    if id(value) in parents or len(parents) > _MAX_DEPTH:
        return "..."
    parents = (*parents, id(value))
    try:
        if isinstance(value, Model):  # its address may hold a key
            return f"{value.provider}/{value.id}"
        if isinstance(value, Message):
            return message_form(value)
        if isinstance(value, list | tuple | Set):
            return [storable(item, parents) for item in value]
        if (fields := _fields(value)) is not None:
            return {str(name): storable(item, parents) for name, item in fields.items()}
        return msgspec.json.decode(encode_json(value))
    except Exception:
        try:
            return repr(value)
        except Exception:
            return object.__repr__(value)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return dict(value) if hasattr(type(value), "model_fields") else None  # pydantic
