"""The shortest program that streams: ``python first_event.py CONTENDER URL MODEL PROMPT``.

At the first text it prints that, and its peak memory in KiB. It imports nothing of the suite. The SDKs use their
own HTTP client, since aiohttp would only add to their imports.
"""

import sys

CONTENDER, URL, MODEL, PROMPT = sys.argv[1:]
FIELDS = {"model": MODEL.partition("/")[2], "messages": [{"role": "user", "content": PROMPT}], "max_tokens": 4096}


def arrived(text):
    # Not getrusage(), whose peak includes that of the process that started this one.
    with open("/proc/self/status") as status:
        print(text, next(line.split()[1] for line in status if line.startswith("VmHWM")), flush=True)


async def ours(api):
    from anyio_events import get_model, stream

    async with stream(get_model(MODEL, base_url=URL, api=api), PROMPT, api_key="not-a-key") as events:
        async for event in events:
            if event.type == "text_delta":
                arrived(event.delta)


async def anthropic():
    from anthropic import AsyncAnthropic

    async with AsyncAnthropic(api_key="not-a-key", base_url=URL) as client:
        async for event in await client.messages.create(**FIELDS, stream=True):
            if event.type == "content_block_delta":
                arrived(event.delta.text)


async def openai():
    from openai import AsyncOpenAI

    async with AsyncOpenAI(api_key="not-a-key", base_url=URL) as client:
        async for chunk in await client.chat.completions.create(**FIELDS, stream=True):
            if chunk.choices and chunk.choices[0].delta.content:
                arrived(chunk.choices[0].delta.content)


if CONTENDER == "trio":
    import trio

    trio.run(ours, URL.rpartition("/")[2])
else:
    import asyncio

    sdk = anthropic if MODEL.startswith("anthropic/") else openai
    asyncio.run(sdk() if CONTENDER == "sdk" else ours(URL.rpartition("/")[2]))
