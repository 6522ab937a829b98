"""The vendors' SDKs at their fastest: ``create(stream=True)``, with the deltas joined by hand.

The variant is ``aiohttp``, ``default`` (the SDK's own HTTP client) or ``sync``. boto3 has only the last.
"""

import json
from contextlib import asynccontextmanager, closing

from ..jobs import ANTHROPIC, BEDROCK, CHAT, GOOGLE, KEY, MAX_TOKENS, RESPONSES, Result


def _settings(sdk, job, variant):
    http = sdk.DefaultAioHttpClient() if variant == "aiohttp" else None
    # The default allows 5 seconds to connect, which a client that is behind on 1,000 streams overruns.
    return {"api_key": KEY, "base_url": job.url, "max_retries": 0, "timeout": 600, "http_client": http}


def anthropic_client(job, variant):
    import anthropic

    kind = anthropic.Anthropic if variant == "sync" else anthropic.AsyncAnthropic
    return kind(**_settings(anthropic, job, variant))


def openai_client(job, variant):
    import openai

    return (openai.OpenAI if variant == "sync" else openai.AsyncOpenAI)(**_settings(openai, job, variant))


def google_client(job):
    from google import genai

    return genai.Client(api_key=KEY, http_options={"base_url": job.url})  # It takes aiohttp, as that is installed.


def bedrock_client(job):
    import boto3

    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=job.url, **keys)


class _Pieces:
    """The deltas of one reply, with a method for each wire's events."""

    def __init__(self):
        self.thinking, self.text, self.arguments = [], [], []

    def result(self):
        text, arguments = "".join(self.text), "".join(self.arguments)
        return Result("".join(self.thinking) + text, text, [json.loads(arguments)] if arguments else [])

    def anthropic(self, event):
        if event.type == "content_block_delta":
            delta = event.delta
            if delta.type == "text_delta":
                self.text.append(delta.text)
            elif delta.type == "thinking_delta":
                self.thinking.append(delta.thinking)
            elif delta.type == "input_json_delta":
                self.arguments.append(delta.partial_json)

    def chat(self, chunk):
        for choice in chunk.choices:
            delta = choice.delta
            if delta.content:
                self.text.append(delta.content)
            elif delta.tool_calls:
                self.arguments.append(delta.tool_calls[0].function.arguments or "")
            elif delta.model_extra:
                self.thinking.append(delta.model_extra.get("reasoning_content") or "")

    def responses(self, event):
        if event.type == "response.output_text.delta":
            self.text.append(event.delta)
        elif event.type == "response.reasoning_summary_text.delta":
            self.thinking.append(event.delta)
        elif event.type == "response.function_call_arguments.delta":
            self.arguments.append(event.delta)

    def google(self, chunk):
        for part in chunk.candidates[0].content.parts:
            (self.thinking if part.thought else self.text).append(part.text or "")

    def bedrock(self, event):
        if "contentBlockDelta" in event:
            delta = event["contentBlockDelta"]["delta"]
            if "text" in delta:
                self.text.append(delta["text"])
            elif "toolUse" in delta:
                self.arguments.append(delta["toolUse"]["input"])
            else:
                self.thinking.append(delta["reasoningContent"].get("text", ""))


def _asker(create, take, is_sync):
    async def ask(prompt):
        pieces = _Pieces()
        if is_sync:
            for event in create(prompt):
                take(pieces, event)
        else:
            async for event in await create(prompt):
                take(pieces, event)
        return pieces.result()

    return ask


def _tools(job):
    if job.api == ANTHROPIC:
        return [{"name": name, "description": text, "input_schema": schema} for name, text, schema in job.tools()]
    functions = [{"name": name, "description": text, "parameters": schema} for name, text, schema in job.tools()]
    if job.api == CHAT:
        return [{"type": "function", "function": function} for function in functions]
    return [{"type": "function", **function, "strict": False} for function in functions]


@asynccontextmanager
async def _anthropic_or_openai(job, variant):
    past = [{"role": role, "content": text} for role, text in job.past_messages()]
    fields = {"model": job.model_id, "stream": True, **({"tools": _tools(job)} if job.history else {})}
    client = (anthropic_client if job.api == ANTHROPIC else openai_client)(job, variant)
    if job.api == ANTHROPIC:
        resource, key, take = client.messages, "messages", _Pieces.anthropic
        fields["max_tokens"] = MAX_TOKENS
    elif job.api == CHAT:
        resource, key, take = client.chat.completions, "messages", _Pieces.chat
    else:
        resource, key, take = client.responses, "input", _Pieces.responses

    def create(prompt):
        return resource.create(**{key: [*past, {"role": "user", "content": prompt}]}, **fields)

    if variant == "sync":
        with client:
            yield _asker(create, take, True)
    else:
        async with client:
            yield _asker(create, take, False)


@asynccontextmanager
async def _google(job, variant):
    def create(prompt):
        return client.models.generate_content_stream(model=job.model_id, contents=prompt)

    owner = google_client(job)  # Dropping it would close the client.
    async with owner.aio as client:
        yield _asker(create, _Pieces.google, False)


@asynccontextmanager
async def _bedrock(job, variant):
    def create(prompt):
        messages = [{"role": "user", "content": [{"text": prompt}]}]
        return client.converse_stream(modelId=job.model_id, messages=messages)["stream"]

    with closing(bedrock_client(job)) as client:
        yield _asker(create, _Pieces.bedrock, True)  # Blocking the loop is boto3's fastest way.


def connect(job, variant):
    wires = dict.fromkeys((ANTHROPIC, CHAT, RESPONSES), _anthropic_or_openai) | {GOOGLE: _google, BEDROCK: _bedrock}
    return wires[job.api](job, variant)
