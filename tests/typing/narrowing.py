"""Checked, not run: ``nox -s types`` gives this to mypy and pyright, against the installed wheel."""

from typing import assert_never, assert_type

from anyio_events import (
    AssistantMessage,
    AssistantMessageEvent,
    Client,
    DoneEvent,
    ErrorEvent,
    TextDeltaEvent,
    ToolCall,
    ToolCallEndEvent,
    Usage,
)
from anyio_events.agent import Agent, AgentMessage, MessageUpdateEvent, ToolResult


async def by_class(client: Client) -> None:
    async with client.stream("vendor/id", "Hi", max_tokens=1) as events:
        async for event in events:
            match event:
                case TextDeltaEvent(delta=delta):
                    assert_type(delta, str)
                    assert_type(event.partial, AssistantMessage)
                case ToolCallEndEvent(tool_call=call):
                    assert_type(call, ToolCall)
                case DoneEvent(message=message) | ErrorEvent(error=message):
                    assert_type(message, AssistantMessage)
                case _:
                    pass
    assert_type(await events.result(), AssistantMessage)


def by_tag(event: AssistantMessageEvent) -> None:
    match event.type:
        case "text_delta" | "thinking_delta" | "toolcall_delta":
            assert_type(event.delta, str)
        case "text_end" | "thinking_end":
            assert_type(event.content, str)
        case "text_start" | "thinking_start" | "toolcall_start" | "toolcall_end":
            assert_type(event.content_index, int)
        case "search":
            assert_type(event.search.queries, tuple[str, ...])
        case "start" | "done" | "error":
            assert_type(event.partial, AssistantMessage)
        case _:
            assert_never(event)


def constructors(message: AssistantMessage) -> None:
    assert_type(TextDeltaEvent(0, "Hi", partial=message).partial, AssistantMessage)
    assert_type(sum([message.usage], Usage()), Usage)


async def text_alone(client: Client) -> None:
    async with client.stream("vendor/id", "Hi") as events:
        async for text in events.text_deltas():
            assert_type(text, str)


async def agent_events(agent: Agent) -> None:
    async with agent.stream("Hi") as events:
        async for event in events:
            match event:
                case MessageUpdateEvent(assistant_message_event=TextDeltaEvent(delta=delta)):
                    assert_type(delta, str)
                case _ if event.type == "tool_execution_end":
                    assert_type(event.result, ToolResult)
                case _:
                    pass
    assert_type(await events.result(), list[AgentMessage])
