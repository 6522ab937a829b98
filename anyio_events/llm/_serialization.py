"""Contexts and messages in pi's JSON form.

What pi has no field for is written under keys of our own, which pi ignores, and only where it isn't the default.
"""

from __future__ import annotations

import codecs
import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any, TypeVar, get_args, get_origin, overload

import msgspec

from ._content import ImageContent, ServerItem, TextContent, ThinkingContent, ToolCall
from ._failures import Failure
from ._json import encode_json, payload_parser, valid_text
from ._messages import AssistantMessage, Context, StopReason, Tool, ToolResultMessage, UserMessage
from ._unchecked import unchecked
from ._usage import Cost, Usage

T = TypeVar("T")

# msgspec has checked a form's types, so they aren't checked again.
_text = unchecked(TextContent)
_call = unchecked(ToolCall)
_cost = Cost
_usage = Usage
_user = unchecked(UserMessage)
_result = unchecked(ToolResultMessage)
_assistant = unchecked(AssistantMessage)


class _Form(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class _Text(_Form, tag="text"):
    text: str
    text_signature: str | None = None
    replay: dict[str, Any] | None = None

    @classmethod
    def of(cls, block: Any) -> _Text:
        return cls(text=block.text, text_signature=block.signature, replay=block.replay)

    def load(self) -> TextContent:
        return _text(self.text, self.text_signature, self.replay)


class _Thinking(_Form, tag="thinking"):
    thinking: str
    thinking_signature: str | None = None
    redacted: bool = False
    replay: dict[str, Any] | None = None

    @classmethod
    def of(cls, block: Any) -> _Thinking:
        return cls(
            thinking=block.thinking, thinking_signature=block.signature, redacted=block.redacted, replay=block.replay
        )

    def load(self) -> ThinkingContent:
        return ThinkingContent(self.thinking, self.thinking_signature, self.replay, self.redacted)


class _Image(_Form, tag="image"):
    data: str
    mime_type: str

    @classmethod
    def of(cls, block: ImageContent) -> _Image:
        return cls(data=block.data, mime_type=block.mime_type)

    def load(self) -> ImageContent:
        return ImageContent(self.data, self.mime_type)


class _Call(_Form, tag="toolCall"):
    id: str
    name: str
    arguments: dict[str, Any] | None
    thought_signature: str | None = None
    replay: dict[str, Any] | None = None
    partial_json: str | None = None  # only if the call isn't complete

    @classmethod
    def of(cls, call: Any) -> _Call:
        return cls(
            id=call.id,
            name=call.name,
            arguments=call.arguments,
            thought_signature=call.signature,
            replay=call.replay,
            partial_json=None if call.complete else call.raw_arguments,
        )

    def load(self) -> ToolCall:
        raw = self.partial_json
        return _call(self.id, self.name, self.arguments, raw is None, raw, self.thought_signature, self.replay)


class _Cost(_Form):
    input: float
    output: float
    cache_read: float
    cache_write: float
    total: float
    free: bool = False  # pi needs numbers, so zeros alone mean "unknown"


class _Usage(_Form):
    input: int
    output: int
    cache_read: int
    cache_write: int
    total_tokens: int | None = None
    cost: _Cost | None = None
    final: bool | None = None

    @classmethod
    def of(cls, usage: Usage) -> _Usage:
        cost = usage.cost or Cost()
        return cls(
            input=usage.input,
            output=usage.output,
            cache_read=usage.cache_read,
            cache_write=usage.cache_write,
            total_tokens=usage.total_tokens,
            cost=_Cost(
                input=cost.input,
                output=cost.output,
                cache_read=cost.cache_read,
                cache_write=cost.cache_write,
                total=cost.total,
                free=usage.cost is not None and not cost.total,
            ),
            final=usage.final,
        )

    def load(self, finished: bool = True) -> Usage:
        c = self.cost
        cost = _cost(c.input, c.output, c.cache_read, c.cache_write, c.total) if c and (c.total or c.free) else None
        final = finished if self.final is None else self.final
        return _usage(self.input, self.output, self.cache_read, self.cache_write, cost, final)


class _Failure(_Form):
    kind: Any
    retryable: bool
    status: int | None = None
    retry_after: float | None = None
    request_id: str | None = None

    @classmethod
    def of(cls, it: Failure) -> _Failure:
        return cls(
            kind=it.kind, retryable=it.retryable, status=it.status, retry_after=it.retry_after, request_id=it.request_id
        )

    def load(self) -> Failure:
        return Failure(self.kind, self.status, self.retryable, self.retry_after, self.request_id)


class _User(_Form, tag="user", tag_field="role"):
    content: str | list[_Text | _Image]
    timestamp: int | None = None

    @classmethod
    def of(cls, message: UserMessage) -> _User:
        return cls(content=_forms(message.content), timestamp=message.timestamp)

    def load(self) -> UserMessage:
        return _user(_blocks(self.content), self.timestamp or 0)


class _Result(_Form, tag="toolResult", tag_field="role"):
    tool_call_id: str
    tool_name: str
    content: str | list[_Text | _Image] | None
    is_error: bool | None = None
    details: Any = None
    timestamp: int | None = None
    usage: _Usage | None = None

    @classmethod
    def of(cls, message: ToolResultMessage) -> _Result:
        return cls(
            tool_call_id=message.tool_call_id,
            tool_name=message.tool_name,
            content=_forms(message.content),
            is_error=message.is_error,
            details=message.details,
            usage=message.usage and _Usage.of(message.usage),
            timestamp=message.timestamp,
        )

    def load(self) -> ToolResultMessage:
        content = _blocks(self.content or ())
        return _result(
            self.tool_call_id,
            self.tool_name,
            content,
            bool(self.is_error),
            self.details,
            self.timestamp or 0,
            self.usage and self.usage.load(),
        )


class _Assistant(_Form, tag="assistant", tag_field="role"):
    content: list[_Text | _Thinking | _Call]
    api: str
    provider: str
    model: str
    usage: _Usage
    stop_reason: StopReason | None
    raw_stop_reason: str | None = None
    error_message: str | None = None
    failure: _Failure | None = None
    response_id: str | None = None
    timestamp: int | None = None
    server_items: tuple[ServerItem, ...] = ()
    request_id: str | None = None

    @classmethod
    def of(cls, message: AssistantMessage) -> _Assistant:
        return cls(
            content=_forms(message.content),
            api=message.api,
            provider=message.provider,
            model=message.model,
            usage=_Usage.of(message.usage),
            stop_reason=message.stop_reason,
            raw_stop_reason=message.raw_stop_reason,
            error_message=message.error_message,
            failure=_Failure.of(message.failure) if message.failure else None,
            response_id=message.response_id,
            timestamp=message.timestamp,
            server_items=message.server_items,
            request_id=message.request_id,
        )

    def load(self) -> AssistantMessage:
        return _assistant(
            _blocks(self.content),
            self.api,
            self.provider,
            self.model,
            self.usage.load(self.stop_reason in ("stop", "length", "toolUse")),
            self.stop_reason,
            self.raw_stop_reason,
            self.error_message,
            self.failure.load() if self.failure else None,
            self.response_id,
            self.timestamp or 0,
            self.server_items,
            None,
            self.request_id,
        )


class _Tool(_Form):
    name: str
    description: str
    parameters: dict[str, Any]

    @classmethod
    def of(cls, tool: Tool) -> _Tool:
        return cls(name=tool.name, description=tool.description, parameters=dict(tool.parameters))

    def load(self) -> Tool:
        return Tool(self.name, self.description, self.parameters)


class _Context(_Form):
    messages: list[_User | _Assistant | _Result]
    system_prompt: str | None = None
    tools: list[_Tool] | None = None

    @classmethod
    def of(cls, it: Context) -> _Context:
        return cls(system_prompt=it.system_prompt, messages=_forms(it.messages), tools=_forms(it.tools) or None)

    def load(self) -> Context:
        return Context(_load(self.messages), self.system_prompt, _load(self.tools or []))


_FORMS: dict[type, Any] = {
    TextContent: _Text,
    ThinkingContent: _Thinking,
    ImageContent: _Image,
    ToolCall: _Call,
    Usage: _Usage,
    Failure: _Failure,
    UserMessage: _User,
    AssistantMessage: _Assistant,
    ToolResultMessage: _Result,
    Tool: _Tool,
    Context: _Context,
}


def json_form(value: Any) -> Any:
    """``value`` as ``encode_json`` should see it. It goes into lists and dicts, and leaves other things as they are."""
    for kind in type(value).__mro__:
        if kind in _FORMS:
            return _FORMS[kind].of(value)
    if isinstance(value, list | tuple):
        return _forms(value)
    if isinstance(value, Mapping):
        return {key: json_form(item) for key, item in value.items()}
    return value


def _forms(values: Any) -> list[Any]:
    return [json_form(value) for value in values]


def _load(form: Any) -> Any:
    return [item.load() for item in form] if isinstance(form, list) else form.load()


def _blocks(content: Any) -> tuple[Any, ...]:
    if type(content) is str:
        return (TextContent(content),)
    return (content[0].load(),) if len(content) == 1 else tuple([block.load() for block in content])


def _form_type(kind: Any) -> Any:
    if kind in _FORMS:
        return _FORMS[kind]
    parts = [_form_type(part) for part in get_args(kind)]
    if not parts:
        raise TypeError(f"from_json reads a Context, messages, their parts, or a list of those; not {kind!r}")
    if get_origin(kind) is list:
        return list[parts[0]]  # type: ignore[valid-type]
    return reduce(operator.or_, parts)


@cache
def _reader(kind: Any) -> tuple[Any, Callable[[bytes], Any]]:
    form = _form_type(kind)
    return form, payload_parser(form)


def to_json(value: object) -> str:
    """Write a context, a message, a part of one, or lists and dicts of those, in pi's JSON form."""
    return encode_json(json_form(value)).decode()


@overload
def from_json(data: object, type: type[T]) -> T: ...
@overload
def from_json(data: object, type: object) -> Any: ...
def from_json(data: object, type: Any) -> Any:
    """Read what :func:`to_json` or pi wrote. Fields that we don't know are ignored.

    Args:
        data: JSON as text or bytes, or already parsed.
        type: What to expect, such as ``Context``, ``AssistantMessage``, ``Message`` or ``list[Message]``.

    Raises:
        ValueError: It isn't that. The message says where.
    """
    form, parse = _reader(type)
    if isinstance(data, str):
        data = valid_text(data).encode()
    if isinstance(data, bytes):
        return _load(parse(data.removeprefix(codecs.BOM_UTF8)))
    return _load(msgspec.convert(data, form, strict=False))
