"""Asks handlers about the six events that they may answer.

Where an answer changes the event, each handler gets it as the one before left it, and subscribers get it last, so that
what a handler redacts reaches nobody. Where an answer decides, subscribers are told first, since deciding may be slow.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, get_args

import attrs

from ..agent import Agent, AgentMessage, ToolResult, to_messages
from ..client import AnySettings, check_settings
from ..core import call_hook
from ..llm import Model, ToolCall
from ._events import (
    BeforeAgentStartEvent,
    BeforeProviderRequestEvent,
    Block,
    ContextEvent,
    HarnessEvent,
    Question,
    SessionBeforeCompactEvent,
    StartChange,
    ToolCallEvent,
    ToolResultEvent,
)

_NEVER_SHOWN = ("api_key", "api_keys", "headers")
_ANSWERS: dict[type, tuple[Any, str]] = {
    BeforeAgentStartEvent: (StartChange, "a StartChange"),
    ContextEvent: (list | tuple, "a list of messages"),
    BeforeProviderRequestEvent: (Mapping, "a dict of settings"),
    ToolCallEvent: (Block, "a Block"),
    ToolResultEvent: (ToolResult, "a ToolResult"),
    SessionBeforeCompactEvent: (Block | str, "a Block, a summary"),
}


class Handlers:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._by_kind: dict[type, dict[object, Callable[[Any], object]]] = {kind: {} for kind in _ANSWERS}

    def add(self, kind: type, handler: Callable[[Any], object]) -> Callable[[], None]:
        if kind not in get_args(HarnessEvent):
            raise TypeError(f"on() takes the class of an event, such as ToolCallEvent, not {kind!r}")
        if not callable(handler):
            raise TypeError(f"a handler must be a function, not {type(handler).__name__}")
        if kind not in _ANSWERS:
            return self._agent.subscribe(handler, only=kind)
        token = object()
        self._by_kind[kind][token] = handler

        def remove() -> None:
            self._by_kind[kind].pop(token, None)

        return remove

    async def start(self, messages: list[AgentMessage], system_prompt: str | None) -> BeforeAgentStartEvent:
        def change(event: BeforeAgentStartEvent, answer: StartChange) -> BeforeAgentStartEvent:
            prompt = event.system_prompt if answer.system_prompt is None else answer.system_prompt
            return BeforeAgentStartEvent((*event.messages, *to_messages(answer.messages)), prompt)

        return await self._pass_along(BeforeAgentStartEvent(tuple(messages), system_prompt), change)

    async def context(self, messages: Sequence[AgentMessage]) -> tuple[AgentMessage, ...]:
        event = ContextEvent(tuple(messages))
        return (await self._pass_along(event, lambda _, answer: ContextEvent(tuple(to_messages(answer))))).messages

    async def settings(
        self, model: Model, settings: Mapping[str, Any], purpose: Literal["turn", "summary"]
    ) -> dict[str, Any]:
        result = dict(settings)

        def change(_: object, answer: Mapping[str, Any]) -> BeforeProviderRequestEvent:
            check_settings(answer, AnySettings)
            headers = {**(result.get("headers") or {}), **(answer.get("headers") or {})}
            result.update(answer, headers=headers)
            shown = {name: value for name, value in result.items() if name not in _NEVER_SHOWN}
            return BeforeProviderRequestEvent(model, MappingProxyType(shown), purpose)

        await self._pass_along(change(None, {}), change)
        return result

    async def before_tool(self, call: ToolCall) -> ToolResult | None:
        block = await self.decide(ToolCallEvent(call.id, call.name, copy.deepcopy(call.arguments)))
        return None if block is None else ToolResult(block.reason, is_error=True)

    async def after_tool(self, call: ToolCall, result: ToolResult) -> ToolResult:
        event = ToolResultEvent(call.id, call.name, call.arguments, result)
        return (await self._pass_along(event, lambda event, answer: attrs.evolve(event, result=answer))).result

    async def decide(self, event: ToolCallEvent | SessionBeforeCompactEvent) -> Any:
        """The first answer, or None."""
        await self._agent.emit(event)
        for handler in list(self._by_kind[type(event)].values()):
            if (answer := await _ask(handler, event)) is not None:
                return answer
        return None

    async def _pass_along[E: Question](self, event: E, change: Callable[[E, Any], E]) -> E:
        for handler in list(self._by_kind[type(event)].values()):
            if (answer := await _ask(handler, event)) is not None:
                event = change(event, answer)
        # Not awaited: the loop delivers it before its next event, and a slow listener can't cost a tool its result.
        self._agent.emit_nowait(event)
        return event


async def _ask(handler: Callable[[Any], object], event: Question) -> Any:
    answer = await call_hook(handler, event)
    kind, words = _ANSWERS[type(event)]
    if answer is not None and not isinstance(answer, kind):
        raise TypeError(f"a handler of {event.type} must return {words} or None, not {type(answer).__name__}")
    return answer
