"""``anyio-events demo``: scripted replies, through the real HTTP path."""

import os
import sys
from argparse import Namespace

import anyio

from .. import Client, Message, Model, ThinkingContent, ToolCall, Usage, from_json, to_json
from ..agent import Agent, Approve, tool
from ..testing import LoopbackServer, ScriptedReply
from ._terminal import Printer

_STORY = "Once upon a time a stream was stopped halfway, and nothing of it was lost, and nothing ran on after it."
_CALL = ToolCall("call_1", "get_weather", {"city": "Beijing"})


@tool
async def get_weather(city: str) -> str:
    """Look up today's weather."""
    return f"{city}: sunny, 3 degrees"


@tool(needs_approval=True)
async def refund(order: str) -> str:
    """Pay an order back."""
    return f"order {order} is refunded"


def run(options: Namespace) -> int:
    return anyio.run(_demo, options, backend=options.backend)


async def _demo(options: Namespace) -> int:
    os.environ["no_proxy"] = "127.0.0.1"
    usage, delay = Usage(input=24, output=18), 0.04 if sys.stdout.isatty() else 0.001
    script = [
        ScriptedReply(
            [ThinkingContent("This needs the weather tool."), "Let me check.", _CALL], usage=usage, delay=delay
        ),
        ScriptedReply(_STORY, usage=usage, delay=delay, hang=True),
        ScriptedReply(_CALL, usage=usage, delay=delay),
        ScriptedReply("It is sunny in Beijing, and 3 degrees.", usage=usage, delay=delay),
        ScriptedReply(ToolCall("call_2", "refund", {"order": "7"}), usage=usage, delay=delay),
        ScriptedReply("Your money is on its way.", usage=usage, delay=delay),
    ]
    printer = Printer(sys.stdout)
    async with LoopbackServer(*script) as server, Client() as client:
        print(f"These replies are scripted. They come over HTTP from {server.url}, on {options.backend}.")
        print("\n1. A reply with thinking, text and a tool call")
        await _whole_reply(client, server.model(), printer)
        print("\n2. A reply that is aborted midway")
        await _aborted_reply(client, server.model(), printer)
        await server.wait_closed()
        printer.note("the server saw the connection close")
        print("\n3. An agent's turn")
        await _agent_turn(client, server.model(), printer)
        print("\n4. A run that pauses for approval, and that another agent resumes")
        await _approval(client, server.model(), printer)
    return 0


async def _whole_reply(client: Client, model: Model, printer: Printer) -> None:
    async with client.stream(model, "Weather in Beijing?") as events:
        async for event in events:
            printer.show(event)


async def _aborted_reply(client: Client, model: Model, printer: Printer) -> None:
    async with client.stream(model, "Tell me a story.") as events:
        async for event in events:
            if event.type == "error":
                printer.note(f"error event, reason={event.reason!r}, kept text: {event.error.text!r}")
                continue
            printer.show(event)
            if "halfway" in event.partial.text:
                events.abort()


async def _agent_turn(client: Client, model: Model, printer: Printer) -> None:
    agent = Agent(model, tools=[get_weather], client=client)
    agent.subscribe(printer.show_agent_event)
    await agent.prompt("Weather in Beijing?")


async def _approval(client: Client, model: Model, printer: Printer) -> None:
    first = Agent(model, tools=[refund], client=client)
    first.subscribe(printer.show_agent_event)
    await first.prompt("Refund order 7.")
    saved = to_json(first.messages)
    printer.note(f"the run ended as {first.end_reason!r}; its history is saved as {len(saved)} characters of JSON")

    second = Agent(model, tools=[refund], messages=from_json(saved, list[Message]), client=client)
    second.subscribe(printer.show_agent_event)
    [call] = second.awaiting
    printer.note(f"a new agent loads it, and the demo approves {call.name} {call.raw_arguments}")
    await second.prompt(Approve(call.id))
