"""anyio-events."""

from contextlib import asynccontextmanager

from anyio_events import AssistantMessage, Client, Context, Tool, UserMessage, get_model

from ..jobs import KEY, MAX_TOKENS, MODELS, Result

SETTINGS = {"api_key": KEY, "max_tokens": MAX_TOKENS, "max_retries": 0}


def model_of(job):
    return get_model(MODELS[job.api], base_url=job.url, api=job.api)


def past_of(job):
    return [UserMessage(text) if role == "user" else AssistantMessage(text) for role, text in job.past_messages()]


def result_of(watched, *messages):
    replies = [message for message in messages if isinstance(message, AssistantMessage)]
    for reply in replies:
        reply.raise_for_error()
    arguments = [call.arguments for reply in replies for call in reply.tool_calls]
    return Result(watched, "".join(reply.text for reply in replies), arguments)


async def watch(events, use="deltas"):
    deltas, last = [], ""
    async with events:
        if use == "text":
            async for event in events:
                last = event.partial.text
        elif use == "text_deltas":
            deltas = [text async for text in events.text_deltas()]
        elif use == "arguments":
            async for event in events:
                if event.type == "toolcall_delta":
                    last = event.partial.content[event.content_index].arguments.get("content")
        else:
            async for event in events:
                if event.type in ("text_delta", "thinking_delta"):
                    deltas.append(event.delta)
    return result_of(last or "".join(deltas), events.result_nowait())


@asynccontextmanager
async def connect(job, variant):
    model, past, tools = model_of(job), past_of(job), [Tool(*tool) for tool in job.tools()]

    def ask(prompt):
        return watch(client.stream(model, Context([*past, UserMessage(prompt)], tools=tools), **SETTINGS), job.use)

    async with Client() as client:
        yield ask
