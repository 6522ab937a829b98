"""An agent answers a question with a tool. Give a model, such as anthropic/claude-sonnet-4-6, or none for a script."""

import sys
from typing import Literal

import anyio

from anyio_events import Model, TextDeltaEvent, ToolCall
from anyio_events.agent import Agent, MessageUpdateEvent, ToolExecutionEndEvent, ToolExecutionStartEvent, tool
from anyio_events.testing import ScriptedModel


@tool
async def get_weather(city: str, unit: Literal["C", "F"] = "C") -> str:
    """Look up today's weather.

    Args:
        city: The city's name, in English.
        unit: The unit of temperature.
    """
    return f"Sunny in {city}, {25 if unit == 'C' else 77} {unit}"


async def main(model: Model | str) -> None:
    agent = Agent(model, tools=[get_weather], system_prompt="Answer in one sentence.")
    async with agent.stream("What is the weather in Beijing?") as events:
        async for event in events:
            match event:
                case ToolExecutionStartEvent(tool_name=name, args=args):
                    print(f"-> {name}({args})")
                case ToolExecutionEndEvent(result=result):
                    print(f"<- {result.text}")
                case MessageUpdateEvent(TextDeltaEvent(delta=delta)):
                    print(delta, end="", flush=True)
    print(f"\n[{agent.end_reason}]")


if __name__ == "__main__":
    script = ScriptedModel(ToolCall("call_1", "get_weather", {"city": "Beijing"}), "It is sunny and 25 C in Beijing.")
    anyio.run(main, sys.argv[1] if len(sys.argv) > 1 else script)
