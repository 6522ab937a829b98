"""Contexts and messages in pi's JSON form. What users have stored in these shapes must open in every later release.

What pi has no field for is written under keys of our own, which pi ignores, and only where it isn't the default.
What pi needs is always written, but may be missing or null when read: pi checks nothing inside a message.
"""

from typing import Any, ClassVar, get_args

from msgspec import UNSET, UnsetType

from ._block_forms import CallForm, ImageForm, SearchForm, TextForm, ThinkingForm, loaded
from ._codec import Form, Writing, add_form, add_json_form
from ._content import ServerItem
from ._context import Context
from ._failures import Failure
from ._messages import AssistantMessage, StopReason, SystemMessage, ToolResultMessage, Unfinished, UserMessage
from ._models import Model
from ._tools import Tool, UserLocation, WebSearch
from ._usage import Cost, Usage

_STOP_REASONS = get_args(StopReason)

# Facts about a reply


class _Cost(Form):
    # JavaScript writes null for NaN, which is what pi's cost comes to when a model lacks a price.
    input: float | UnsetType | None = UNSET
    output: float | UnsetType | None = UNSET
    cache_read: float | UnsetType | None = UNSET
    cache_write: float | UnsetType | None = UNSET
    total: float | UnsetType | None = UNSET
    free: bool = False  # pi needs numbers, so zeros alone mean "unknown"
    searches: float = 0.0

    @classmethod
    def of(cls, known: Cost | None, writing: Writing) -> _Cost:
        it = known or Cost()
        free = known is not None and not it.total
        return cls(it.input, it.output, it.cache_read, it.cache_write, it.total, free, it.searches or 0.0)

    def load(self) -> Cost | None:
        parts = self.input, self.output, self.cache_read, self.cache_write, self.total
        if None in parts or not (self.total or self.free):
            return None
        return Cost(*[part or 0.0 for part in parts], searches=self.searches)


class _Usage(Form):
    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    total_tokens: int | None = None
    cost: _Cost | None = None
    final: bool | None = None
    reasoning: int | None = None
    searches: int | None = None

    @classmethod
    def of(cls, it: Usage, writing: Writing) -> _Usage:
        counts = it.input, it.output, it.cache_read, it.cache_write, it.total_tokens
        return cls(*counts, _Cost.of(it.cost, writing), it.final, it.reasoning or None, it.searches or None)

    def load(self, *, finished: bool = True, asked: bool = False) -> Usage:
        """``finished`` is what pi's counts say of ``final``. ``asked`` is whether a model was asked for this."""
        counts = self.input or 0, self.output or 0, self.cache_read or 0, self.cache_write or 0
        return Usage(
            *counts,
            self.cost.load() if self.cost else None,
            finished if self.final is None else self.final,
            reasoning=self.reasoning or 0,
            searches=self.searches or 0,
            uncounted=asked and not any(counts),
        )


class _Failure(Form):
    kind: Any
    retryable: bool
    status: int | None = None
    retry_after: float | None = None
    request_id: str | None = None

    @classmethod
    def of(cls, it: Failure, writing: Writing) -> _Failure:
        return cls(it.kind, it.retryable, it.status, it.retry_after, it.request_id)

    def load(self) -> Failure:
        return Failure(self.kind, self.status, self.retryable, self.retry_after, self.request_id)


# Tools


class _Tool(Form):
    name: str
    description: str
    parameters: dict[str, Any]
    native: dict[str, Any] | None = None

    @classmethod
    def of(cls, it: Tool, writing: Writing) -> _Tool:
        return cls(it.name, it.description, dict(it.parameters), dict(it.native) or None)

    def load(self) -> Tool:
        return Tool(self.name, self.description, self.parameters, native=self.native or {})


class _ToolName(Form):
    name: str


class _WebSearch(Form):
    max_uses: int | None = None
    allowed_domains: tuple[str, ...] = ()
    blocked_domains: tuple[str, ...] = ()
    location: UserLocation | None = None
    position: int = 0  # among a context's tools

    @classmethod
    def of(cls, it: WebSearch, writing: Writing) -> _WebSearch:
        return cls(it.max_uses, it.allowed_domains, it.blocked_domains, it.location)

    def load(self) -> WebSearch:
        return WebSearch(
            max_uses=self.max_uses,
            allowed_domains=self.allowed_domains,
            blocked_domains=self.blocked_domains,
            location=self.location,
        )


# Messages


class _System(Form, tag="system", tag_field="role"):
    blocks: ClassVar[tuple[str, ...]] = ("text",)
    content: str | list[TextForm] | None = None
    sections: dict[str, str | None] | None = None
    tools_added: list[_Tool] | None = None
    tools_removed: list[_ToolName] | None = None
    timestamp: int | float | None = None

    @classmethod
    def of(cls, it: SystemMessage, writing: Writing) -> _System:
        added, removed = writing(it.tools_added or None), [*map(_ToolName, it.tools_removed)] or None
        return cls(writing(it.content), dict(it.sections) or None, added, removed, it.timestamp)

    def load(self) -> SystemMessage:
        return SystemMessage(
            _content(self.content),
            self.sections or {},
            loaded(self.tools_added),
            tuple(tool.name for tool in self.tools_removed or ()),
            int(self.timestamp or 0),
        )


class _User(Form, tag="user", tag_field="role"):
    blocks: ClassVar[tuple[str, ...]] = ("text", "image")
    content: str | list[TextForm | ImageForm]
    timestamp: int | float | None = None

    @classmethod
    def of(cls, it: UserMessage, writing: Writing) -> _User:
        return cls([*map(writing, it.content)], it.timestamp)

    def load(self) -> UserMessage:
        return UserMessage(_content(self.content), int(self.timestamp or 0))


class _Result(Form, tag="toolResult", tag_field="role"):
    blocks: ClassVar[tuple[str, ...]] = ("text", "image")
    tool_call_id: str
    tool_name: str
    content: str | list[TextForm | ImageForm] | None = None
    is_error: bool | None = None
    details: Any = None
    timestamp: int | float | None = None
    usage: _Usage | None = None

    @classmethod
    def of(cls, it: ToolResultMessage, writing: Writing) -> _Result:
        content, details = [*map(writing, it.content)], writing.anything(it.details)
        return cls(it.tool_call_id, it.tool_name, content, it.is_error, details, it.timestamp, writing(it.usage))

    def load(self) -> ToolResultMessage:
        return ToolResultMessage(
            self.tool_call_id,
            self.tool_name,
            _content(self.content),
            bool(self.is_error),
            self.details,
            int(self.timestamp or 0),
            usage=self.usage.load(asked=True) if self.usage else None,
        )


class _Assistant(Form, tag="assistant", tag_field="role"):
    blocks: ClassVar[tuple[str, ...]] = ("text", "thinking", "toolCall")
    content: str | list[TextForm | ThinkingForm | CallForm]
    api: str | None = None
    provider: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    stop_reason: str | UnsetType | None = UNSET
    raw_stop_reason: str | None = None
    error_message: str | None = None
    failure: _Failure | None = None
    response_id: str | None = None
    timestamp: int | float | None = None
    server_items: tuple[ServerItem, ...] = ()
    request_id: str | None = None
    searches: list[SearchForm] | None = None
    unfinished: Unfinished | None = None

    @classmethod
    def of(cls, it: AssistantMessage, writing: Writing) -> _Assistant:
        return cls(
            content=[*map(writing, it.content)],
            api=it.api,
            provider=it.provider,
            model=it.model,
            usage=_Usage.of(it.usage, writing),
            stop_reason=it.stop_reason,
            raw_stop_reason=it.raw_stop_reason,
            error_message=it.error_message,
            failure=writing(it.failure),
            response_id=it.response_id,
            timestamp=it.timestamp,
            server_items=it.server_items,
            request_id=it.request_id,
            searches=writing(it.searches or None),
            unfinished=it.unfinished,
        )

    def load(self) -> AssistantMessage:
        reason: Any = self.stop_reason
        raw = self.raw_stop_reason
        if reason == "pending":  # pi's word for a reply that is still streaming
            reason = None
        elif reason is not None and reason not in _STOP_REASONS:
            reason, raw = "stop", raw or reason or None
        finished = reason in ("stop", "length", "toolUse")
        # Replies that were stored without ``unfinished`` tell of a pause only in the vendor's word.
        paused = raw == "pause_turn" and reason == "stop"
        return AssistantMessage(
            _content(self.content),
            self.api or "",
            self.provider or "",
            self.model or "",
            (self.usage or _Usage(final=False)).load(finished=finished, asked=bool(self.api) or not finished),
            reason,
            raw,
            self.error_message,
            self.failure.load() if self.failure else None,
            self.response_id,
            int(self.timestamp or 0),
            self.server_items,
            request_id=self.request_id,
            searches=loaded(self.searches),
            unfinished=self.unfinished or ("paused" if paused else None),
        )


#: The stored shape of any message, for a reader that checks many and needs few. Its ``load()`` gives the message, and
#: may still raise ``ValueError``, for a file or an image whose data is damaged.
MessageForm = _System | _User | _Assistant | _Result


class _Context(Form):
    messages: list[MessageForm]
    system_prompt: str | None = None
    tools: list[_Tool] | None = None
    web_search: _WebSearch | None = None  # apart, since pi would take it for a function

    @classmethod
    def of(cls, it: Context, writing: Writing) -> _Context:
        form = cls(writing(it.messages), it.system_prompt)
        for position, tool in enumerate(it.tools):
            if isinstance(tool, WebSearch):
                form.web_search = _WebSearch.of(tool, writing)
                form.web_search.position = position
        form.tools = [_Tool.of(tool, writing) for tool in it.tools if isinstance(tool, Tool)] or None
        return form

    def load(self) -> Context:
        tools = list(loaded(self.tools))
        if self.web_search is not None:
            tools.insert(self.web_search.position, self.web_search.load())
        return Context(loaded(self.messages), self.system_prompt, tools)


def _content(content: Any) -> Any:
    return content if type(content) is str else loaded(content)


def _read_model(name: Any) -> Model:
    provider, _, id = str(name).partition("/")
    return Model(id, "", provider)


add_form(Usage, _Usage)
add_form(Failure, _Failure)
add_form(Tool, _Tool)
add_form(WebSearch, _WebSearch)
add_form(SystemMessage, _System)
add_form(UserMessage, _User)
add_form(AssistantMessage, _Assistant)
add_form(ToolResultMessage, _Result)
add_form(Context, _Context)
# Only a model's name is written, since its address may hold a key.
add_json_form(Model, lambda model, _: f"{model.provider}/{model.id}", _read_model)
