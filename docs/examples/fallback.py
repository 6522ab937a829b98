"""When a vendor fails, even midway, let the next one go on. Takes vendor/ids, if you have keys."""

import sys
from collections.abc import Sequence

import anyio

from anyio_events import Client, Message, Model, TextDeltaEvent, UserMessage
from anyio_events.testing import ScriptedModel, ScriptedReply


async def answer(client: Client, models: Sequence[Model | str], prompt: str) -> list[Message]:
    history: list[Message] = [UserMessage(prompt)]
    for model in models:
        async with client.stream(model, history) as events:
            async for event in events:
                if isinstance(event, TextDeltaEvent):
                    print(event.delta, end="", flush=True)
        reply = events.result_nowait()
        if reply.failure is None:
            return [*history, reply]
        print(f" [{reply.model}: {reply.failure.kind}] ", end="")
        if reply.text:
            # A failed reply can be sent to any model as it is.
            history += [reply, UserMessage("Go on from exactly where that was cut off.")]
    raise RuntimeError("every model failed")


async def main() -> None:
    scripted = [
        ScriptedModel(ScriptedReply("The sky is blue", failure="overloaded"), id="first"),
        ScriptedModel("because air scatters blue light most.", id="second"),
    ]
    async with Client() as client:
        await answer(client, sys.argv[1:] or scripted, "Why is the sky blue?")
    print()


if __name__ == "__main__":
    anyio.run(main)
