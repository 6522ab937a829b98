"""The vendors' SDKs, on their ``default`` HTTP client or on ``aiohttp``.

Google's and Amazon's don't assemble a message, so their deltas are joined here, which is the least that it takes.
"""

import json
from contextlib import asynccontextmanager, closing

from ..jobs import ANTHROPIC, BEDROCK, CHAT, GOOGLE, KEY, MAX_TOKENS, RESPONSES, Result

# With it, Anthropic's SDK previews open strings, as we do.
_OPEN_STRINGS = "fine-grained-tool-streaming-2025-05-14"


def _settings(sdk, job, variant):
    http = sdk.DefaultAioHttpClient() if variant == "aiohttp" else None
    # The default allows 5 seconds to connect, which a client that is behind on 1,000 streams overruns.
    return {"api_key": KEY, "base_url": job.url, "max_retries": 0, "timeout": 600, "http_client": http}


def anthropic_client(job, variant):
    import anthropic

    return anthropic.AsyncAnthropic(**_settings(anthropic, job, variant))


def openai_client(job, variant):
    import openai

    return openai.AsyncOpenAI(**_settings(openai, job, variant))


def google_client(job, variant):
    import httpx
    from google import genai

    # It takes aiohttp whenever that is installed, unless it is given a transport.
    arguments = None if variant == "aiohttp" else {"transport": httpx.AsyncHTTPTransport()}
    return genai.Client(api_key=KEY, http_options={"base_url": job.url, "async_client_args": arguments})


def bedrock_client(job):
    import boto3

    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=job.url, **keys)


def _past(job):
    return [{"role": role, "content": text} for role, text in job.past_messages()]


@asynccontextmanager
async def _anthropic(job, variant):
    past = _past(job)
    tools = [{"name": name, "description": text, "input_schema": schema} for name, text, schema in job.tools()]
    fields = {"model": job.model_id, "max_tokens": MAX_TOKENS, **({"tools": tools} if tools else {})}
    previews = job.use == "arguments"
    if previews:
        fields["betas"] = [_OPEN_STRINGS]

    async def ask(prompt):
        deltas, last = [], ""
        api = client.beta.messages if previews else client.messages
        async with api.stream(messages=[*past, {"role": "user", "content": prompt}], **fields) as stream:
            async for event in stream:
                if event.type == "text":
                    if job.use == "text":
                        last = event.snapshot
                    else:
                        deltas.append(event.text)
                elif event.type == "thinking":
                    deltas.append(event.thinking)
                elif previews and event.type == "input_json":
                    last = event.snapshot.get("content")
            blocks = (await stream.get_final_message()).content
        text = "".join(block.text for block in blocks if block.type == "text")
        return Result(last or "".join(deltas), text, [block.input for block in blocks if block.type == "tool_use"])

    async with anthropic_client(job, variant) as client:
        yield ask


@asynccontextmanager
async def _chat(job, variant):
    past = _past(job)
    tools = [
        {"type": "function", "function": {"name": name, "description": text, "parameters": schema}}
        for name, text, schema in job.tools()
    ]
    fields = {"model": job.model_id, **({"tools": tools} if tools else {})}

    async def ask(prompt):
        deltas, last = [], ""
        messages = [*past, {"role": "user", "content": prompt}]
        async with client.chat.completions.stream(messages=messages, **fields) as stream:
            async for event in stream:
                if event.type == "content.delta":
                    if job.use == "text":
                        last = event.snapshot
                    else:
                        deltas.append(event.delta)
            message = (await stream.get_final_completion()).choices[0].message
        arguments = [json.loads(call.function.arguments) for call in message.tool_calls or ()]
        return Result(last or "".join(deltas), message.content or "", arguments)

    async with openai_client(job, variant) as client:
        yield ask


@asynccontextmanager
async def _responses(job, variant):
    past = _past(job)
    tools = [
        {"type": "function", "name": name, "description": text, "parameters": schema, "strict": False}
        for name, text, schema in job.tools()
    ]
    fields = {"model": job.model_id, **({"tools": tools} if tools else {})}

    async def ask(prompt):
        deltas, last = [], ""
        async with client.responses.stream(input=[*past, {"role": "user", "content": prompt}], **fields) as stream:
            async for event in stream:
                if event.type == "response.output_text.delta":
                    if job.use == "text":
                        last = event.snapshot
                    else:
                        deltas.append(event.delta)
            response = await stream.get_final_response()
        arguments = [json.loads(item.arguments) for item in response.output if item.type == "function_call"]
        return Result(last or "".join(deltas), response.output_text, arguments)

    async with openai_client(job, variant) as client:
        yield ask


@asynccontextmanager
async def _google(job, variant):
    async def ask(prompt):
        chunks = await client.models.generate_content_stream(model=job.model_id, contents=prompt)
        text = "".join([chunk.candidates[0].content.parts[0].text async for chunk in chunks])
        return Result(text, text, [])

    owner = google_client(job, variant)  # Dropping it would close the client.
    async with owner.aio as client:
        yield ask


@asynccontextmanager
async def _bedrock(job, variant):
    async def ask(prompt):
        # Blocking the loop is boto3's fastest way.
        reply = client.converse_stream(modelId=job.model_id, messages=[{"role": "user", "content": [{"text": prompt}]}])
        deltas = [event["contentBlockDelta"]["delta"] for event in reply["stream"] if "contentBlockDelta" in event]
        text = "".join(delta.get("text", "") for delta in deltas)
        raw = "".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta)
        return Result(text, text, [json.loads(raw)] if raw else [])

    with closing(bedrock_client(job)) as client:
        yield ask


def connect(job, variant):
    wires = {ANTHROPIC: _anthropic, CHAT: _chat, RESPONSES: _responses, GOOGLE: _google, BEDROCK: _bedrock}
    return wires[job.api](job, variant)
