"""Messages of any role, to and from the JSON that a session stores."""

from collections.abc import Mapping
from typing import Any

import attrs
import msgspec

from ...llm import AssistantMessage, Message, Usage, UserMessage, from_json, json_form, plain_json
from ._addresses import without_addresses

_MODEL_ROLES = ("user", "assistant", "toolResult", "system")
# How pi words these roles for a model is part of its format: a session must mean the same in both programs.
_SUMMARIES = {
    "compactionSummary": "The conversation history before this point was compacted into the following summary:"
    "\n\n<summary>\n{}\n</summary>",
    "branchSummary": "The following is a summary of a branch that this conversation came back from:"
    "\n\n<summary>\n{}</summary>",
}
_KNOWN_ROLES = {*_MODEL_ROLES, *_SUMMARIES, "custom", "bashExecution"}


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
    elif content is None and "content" in data:
        content = []
    known = {**data, "content": content, "role": role if role in _MODEL_ROLES else "user"}
    return from_json(known, Message, skip_unknown=True)


def load_usage(data: object) -> Usage:
    """The usage that an entry states. One that is missing or can't be read counts for nothing."""
    try:
        return from_json(data, Usage) if isinstance(data, dict) else Usage()
    except ValueError:
        return Usage()


def as_sent(message: Any) -> Message | None:
    """What a model gets for anything that a history holds."""
    if isinstance(message, Message):
        return message
    sent = message.to_message() if hasattr(message, "to_message") else None
    return UserMessage(sent) if isinstance(sent, str) else sent


def message_form(message: object) -> object:
    """What to store for ``message``, which may be of the application's own type."""
    if isinstance(message, AssistantMessage) and message.error_message:
        # What was wrong with the model's output is about its own words, and it is told that at the next request.
        about_output = message.failure is not None and message.failure.kind == "invalid_output"
        if not about_output:
            message = attrs.evolve(message, error_message=without_addresses(message.error_message))
    if isinstance(message, Message):
        return json_form(message)
    data = _fields(message)
    if (sent := as_sent(message)) is not None:
        # Its class won't be there when the file is read, but what the model got must be.
        form = plain_json(sent)
        if isinstance(sent, UserMessage):
            return form | {"role": "custom", "customType": type(message).__name__, "display": True, "details": data}
        return form | {"custom": data}
    role = data.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)
    if isinstance(role, str) and role not in _KNOWN_ROLES:
        return {**data, "role": role}
    # Under one of pi's roles, it would be read back as something else, or as damage.
    return {**data, "role": type(message).__name__} if role is None else {"role": type(message).__name__, "value": data}


def _fields(message: object) -> dict[str, Any]:
    data = plain_json(message)
    if not isinstance(data, dict):  # an ordinary class, which the codec knows only by its repr
        data = plain_json({name: value for name, value in getattr(message, "__dict__", {}).items() if name[:1] != "_"})
    return data or {"value": plain_json(message)}
