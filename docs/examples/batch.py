"""Labels 2,000 reviews, 16 at a time, with retries, a progress bar and the total cost.

It talks to a local server that refuses one request in fifty. To use a vendor, pass "vendor/id" to label_all().
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import anyio

from anyio_events import AssistantMessage, Client, LimitedModel, Model, Prices, Usage
from anyio_events.testing import LoopbackServer, ScriptedReply, ServerRequest, ServerResponse


@dataclass
class Label:
    mood: Literal["good", "bad"]


async def label_all(model: Model | str, reviews: Sequence[str]) -> list[AssistantMessage]:
    """The reply to each review, in order. One that fails after its retries doesn't stop the others."""
    limited = LimitedModel(model, concurrency=16)
    replies: dict[int, AssistantMessage] = {}

    async def label(index: int) -> None:
        replies[index] = await client.complete(
            limited, reviews[index], system_prompt="Label this review.", output_type=Label, max_retries=5
        )
        if len(replies) % 50 == 0 or len(replies) == len(reviews):
            print(f"\r[{'#' * (40 * len(replies) // len(reviews)):40}] {len(replies)}", end="", flush=True)

    async with Client() as client, anyio.create_task_group() as group:
        for index in range(len(reviews)):
            group.start_soon(label, index)
    print()
    return [replies[index] for index in range(len(reviews))]


async def main() -> None:
    numbers = itertools.count(1)

    def answer(request: ServerRequest) -> ScriptedReply | ServerResponse:
        if next(numbers) % 50 == 0:
            return ServerResponse.error(429, retry_after=0)
        return ScriptedReply('{"mood": "good"}' if b"Great" in request.body else '{"mood": "bad"}', usage=Usage(40, 6))

    reviews = [f"{'Great' if number % 4 else 'Broken'} kettle, number {number}." for number in range(2000)]
    async with LoopbackServer(answer, repeat=True) as server:
        replies = await label_all(server.model("openai-completions", prices=Prices(input=2, output=10)), reviews)

    good = sum(reply.output == Label("good") for reply in replies)
    failed = sum(reply.failure is not None for reply in replies)
    usage = sum((reply.usage for reply in replies), Usage())
    print(f"{good} good, {failed} failed, " + (f"${usage.cost.total:.2f}" if usage.cost else "cost unknown"))


if __name__ == "__main__":
    anyio.run(main)
