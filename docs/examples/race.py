"""Ask several models, keep the first whole reply, and cancel the others. Takes vendor/ids, if you have keys."""

import sys
from collections.abc import Sequence

import anyio

from anyio_events import AssistantMessage, Client, Model
from anyio_events.testing import ScriptedModel, ScriptedReply


async def race(client: Client, models: Sequence[Model | str], prompt: str) -> AssistantMessage:
    """The first reply that doesn't fail, or else the last failure. The losers' requests are closed on return."""
    finished: list[AssistantMessage] = []

    async def run(model: Model | str) -> None:
        finished.append(await client.complete(model, prompt))
        if finished[-1].failure is None:
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for model in models:
            group.start_soon(run, model)
    return next((message for message in finished if message.failure is None), finished[-1])


async def main() -> None:
    scripted = [ScriptedModel(ScriptedReply("Well,", hang=True), id="tortoise"), ScriptedModel("Blue.", id="hare")]
    async with Client() as client:
        winner = await race(client, sys.argv[1:] or scripted, "Name a colour.")
    print(f"{winner.model} won: {winner.error_message or winner.text}")


if __name__ == "__main__":
    anyio.run(main)
