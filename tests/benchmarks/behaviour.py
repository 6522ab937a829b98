"""Checks the README's table: what each client does when a stream goes wrong. Run it as a module, with the peers."""

import anyio
import openai
import pydantic_ai
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from anyio_events import complete
from anyio_events.testing import LoopbackServer, ServerResponse

API = "openai-completions"
CASES = {
    "a whole reply": ServerResponse("one two three"),
    "the body ends early": ServerResponse("one two three", fault="cut", after=3),
    "the connection breaks": ServerResponse("one two three", fault="close", after=3),
}


async def ours(server):
    message = await complete(server.model(API), "Count.")
    return f"returns {message.text!r}, {message.failure.kind if message.failure else message.stop_reason}"


def sdk_client(server):
    return openai.AsyncOpenAI(base_url=server.model(API).base_url, api_key="none")


async def sdk(server):
    async with sdk_client(server) as client:
        messages = [{"role": "user", "content": "Count."}]
        async with await client.chat.completions.create(model="any", messages=messages, stream=True) as chunks:
            deltas = [chunk.choices[0].delta.content or "" async for chunk in chunks if chunk.choices]
    return f"returns {''.join(deltas)!r}"


async def framework(server):
    async with sdk_client(server) as client:
        agent = pydantic_ai.Agent(OpenAIChatModel("any", provider=OpenAIProvider(openai_client=client)))
        async with agent.run_stream("Count.") as result:
            return f"returns {await result.get_output()!r}"


async def outcome(contender, response):
    async with LoopbackServer(response) as server:
        try:
            return await contender(server)
        except Exception as error:
            return f"raises {error!r:.120}"


if __name__ == "__main__":
    for backend in ("asyncio", "trio"):
        for case, response in CASES.items():
            for contender in (ours, sdk, framework):
                seen = anyio.run(outcome, contender, response, backend=backend)
                print(f"{backend}, {case}, {contender.__name__}: {seen}")
