"""What a tool gives back."""

from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import attrs
import msgspec

from ..llm import Message, ToolCall, UserContent, encode_json, has_json_form, joined_text, plain_json, user_content

DENIED = {"denied": True}
_CONTENT = str | UserContent
_OURS = Message | ToolCall


@has_json_form
@attrs.frozen
class ToolResult:
    """The outcome of a tool call. A tool returns one when text or JSON is not enough.

    For example, ``ToolResult("Found 3 orders.", details={"ids": [4, 8, 15]})``.

    Attributes:
        content: Text, images and files for the model.
        details: Data for the application. It is stored in the history, but never sent to a model.
        is_error: Whether the call failed.
        ends_run: Ask for no reply to this turn's results. Queued messages are still answered.
    """

    content: tuple[UserContent, ...] = attrs.field(default=(), converter=user_content)
    details: Any = attrs.field(default=None, kw_only=True, hash=False)
    is_error: bool = attrs.field(default=False, kw_only=True)
    ends_run: bool = attrs.field(default=False, kw_only=True)

    @property
    def text(self) -> str:
        """All of its text."""
        return joined_text(self.content)


class ToolError(Exception):
    """Raised by a tool to give the model an error result with exactly this text.

    Of any other exception the model learns only the type, unless the agent has ``reveal_tool_errors=True``.
    """


def as_result(value: Any) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    if value is None:
        return ToolResult()
    if isinstance(value, Iterator):
        value = list(value)
    if isinstance(value, _CONTENT):
        return ToolResult(value)
    if isinstance(value, list | tuple) and any(isinstance(each, UserContent) for each in value):
        return ToolResult([each if isinstance(each, _CONTENT) else _as_text(each) for each in value])
    return ToolResult(_as_text(value))


def _as_text(value: object) -> str:
    try:
        return encode_json(msgspec.to_builtins(_with_messages_written(value), enc_hook=_plain)).decode()
    except TypeError, ValueError, RecursionError:  # such as a key that JSON can't have
        return str(value)


def _with_messages_written(value: object) -> object:
    """Our own messages, such as a sub-agent's, have a JSON form. Their fields alone lack the calls' arguments."""
    if isinstance(value, dict):
        return {key: _with_messages_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_messages_written(item) for item in value]
    return plain_json(value) if isinstance(value, _OURS) else value


def _plain(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, Iterator | KeysView | ValuesView | ItemsView | deque | range):
        return list(value)
    # The tool has done its work by now, so a value with no JSON form must not turn it into a failure.
    return dict(value) if isinstance(value, Mapping) else str(value)


def describe_error(error: BaseException, *, reveal: bool) -> str:
    """What the model is told. An exception's text may hold a password or a path, so only a ToolError's is sent."""
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(describe_error(each, reveal=reveal) for each in error.exceptions)
    name = type(error).__name__
    if isinstance(error, ToolError):
        return str(error) or name
    return f"{name}: {error}" if reveal and str(error) else name
