"""A trio application: several questions at once, under one deadline. Takes a vendor/id, if you have a key."""

import sys

import trio

from anyio_events import AssistantMessageEventStream, Client, Model
from anyio_events.testing import ScriptedModel, ScriptedReply


async def answer(events: AssistantMessageEventStream) -> None:
    async with events:
        await events.result()


async def main(model: Model | str, seconds: float) -> None:
    async with Client() as client:
        replies = {topic: client.stream(model, f"Explain {topic}.") for topic in ("tides", "rainbows")}
        with trio.move_on_after(seconds):
            async with trio.open_nursery() as nursery:
                for events in replies.values():
                    nursery.start_soon(answer, events)

    # The deadline may have cancelled some replies. Each still has its message.
    for topic, events in replies.items():
        message = events.result_nowait()
        print(f"{topic} ({message.stop_reason}): {message.text}")


if __name__ == "__main__":
    scripted = ScriptedModel("A whole scripted answer.", ScriptedReply("The start of a slow one", hang=True))
    trio.run(main, *((sys.argv[1], 10) if sys.argv[1:] else (scripted, 0.5)))
