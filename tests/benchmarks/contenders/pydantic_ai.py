"""pydantic-ai, over the SDKs on aiohttp: its streaming of one request, or its ``Agent``."""

from contextlib import asynccontextmanager, closing

from pydantic_ai import Agent, AgentRunResultEvent, UsageLimits
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.bedrock import BedrockProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

from ..jobs import ANTHROPIC, BEDROCK, CHAT, GOOGLE, MAX_TOKENS, Result, look_up
from . import sdk

_SETTINGS = {"max_tokens": MAX_TOKENS}


@asynccontextmanager
async def _model(job, variant):
    if job.api == ANTHROPIC:
        async with sdk.anthropic_client(job, variant) as client:
            yield AnthropicModel(job.model_id, provider=AnthropicProvider(anthropic_client=client))
    elif job.api == GOOGLE:
        client = sdk.google_client(job)
        async with client.aio:
            yield GoogleModel(job.model_id, provider=GoogleProvider(client=client))
    elif job.api == BEDROCK:
        with closing(sdk.bedrock_client(job)) as client:
            yield BedrockConverseModel(job.model_id, provider=BedrockProvider(bedrock_client=client))
    else:
        async with sdk.openai_client(job, variant) as client:
            kind = OpenAIChatModel if job.api == CHAT else OpenAIResponsesModel
            yield kind(job.model_id, provider=OpenAIProvider(openai_client=client))


def _delta(event):
    if event.event_kind == "part_delta":
        return getattr(event.delta, "content_delta", None) or ""
    return getattr(event.part, "content", "") if event.event_kind == "part_start" else ""


def _result(watched, messages):
    parts = [part for message in messages if message.kind == "response" for part in message.parts]
    text = "".join(part.content for part in parts if part.part_kind == "text")
    return Result(watched, text, [part.args_as_dict() for part in parts if part.part_kind == "tool-call"])


def _requests(model):
    async def ask(prompt):
        messages = [ModelRequest.user_text_prompt(prompt)]
        async with model_request_stream(model, messages, model_settings=_SETTINGS) as stream:
            deltas = [_delta(event) async for event in stream]
        return _result("".join(deltas), [stream.get()])

    return ask


def _runs(model):
    agent = Agent(model, tools=[look_up], model_settings=_SETTINGS)

    async def ask(prompt):
        deltas = []
        async with agent.run_stream_events(prompt, usage_limits=UsageLimits(request_limit=None)) as events:
            async for event in events:
                if isinstance(event, AgentRunResultEvent):
                    messages = event.result.new_messages()
                else:
                    deltas.append(_delta(event))
        return _result("".join(deltas), messages)

    return ask


@asynccontextmanager
async def connect(job, variant):
    async with _model(job, variant) as model:
        yield _runs(model) if job.use == "agent" else _requests(model)
