"""The other ways of using anyio-events. ``job.use`` names one; any other job is a plain ``client.stream``."""

import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

import anyio_events
from anyio_events import Client, Context, EventStream, from_json, to_json
from anyio_events.agent import Agent, tool
from anyio_events.asgi import EventStreamResponse, read_reply
from anyio_events.harness import AgentHarness, Session

from ..jobs import Result, look_up
from . import ours
from .ours import SETTINGS, model_of, result_of, watch


async def _module_function(client, job, prompt):
    return await watch(anyio_events.stream(model_of(job), prompt, **SETTINGS))


async def _complete(client, job, prompt):
    message = await client.complete(model_of(job), prompt, **SETTINGS)
    return result_of(message.text, message)


async def _watch_run(run):
    deltas = []
    async with run as events:
        async for event in events:
            if event.type == "message_update" and event.assistant_message_event.type == "text_delta":
                deltas.append(event.assistant_message_event.delta)
    return result_of("".join(deltas), *events.result_nowait())


_TOOLS = [tool(look_up)]


async def _agent(client, job, prompt):
    return await _watch_run(Agent(model_of(job), tools=_TOOLS, client=client, **SETTINGS).stream(prompt))


async def _harness(client, job, prompt):
    with tempfile.TemporaryDirectory() as folder:
        async with Session.open(Path(folder, "session.jsonl")) as session:
            harness = AgentHarness(model_of(job), session=session, tools=_TOOLS, client=client, **SETTINGS)
            return await _watch_run(harness.stream(prompt))


async def _relay(client, job, prompt):
    """Both ends: the ASGI response, and then the reader that rebuilds the reply from its bytes."""
    bodies = []

    async def send(message):
        bodies.append(message.get("body", b""))

    async def received():
        for body in filter(None, bodies):
            yield body

    response = EventStreamResponse(client.stream(model_of(job), prompt, **SETTINGS))
    await response({"type": "http"}, anyio.sleep_forever, send)
    return await watch(read_reply(received()))


async def _json_form(client, job, prompt):
    """A reply, after its context has been to JSON and back."""
    context = from_json(to_json(Context([*ours.past_of(job), anyio_events.UserMessage(prompt)])), Context)
    tools = [anyio_events.Tool(*fields) for fields in job.tools()]
    return await watch(client.stream(model_of(job), Context(context.messages, tools=tools), **SETTINGS))


async def _event_stream(client, job, prompt):
    """The generic stream, with ``send`` and ``async for``, carrying a reply's text five characters at a time."""
    text = (await client.complete(model_of(job), prompt, **SETTINGS)).text

    async def produce(events):
        for start in range(0, len(text), 5):
            await events.send(text[start : start + 5])
        events.push("")

    async with EventStream(lambda piece: not piece, lambda piece: text).running(produce) as events:
        return Result("".join([piece async for piece in events]), events.result_nowait(), [])


_INTERFACES = {
    "module function": _module_function,
    "complete": _complete,
    "agent": _agent,
    "harness": _harness,
    "relay": _relay,
    "JSON form": _json_form,
    "EventStream": _event_stream,
}


@asynccontextmanager
async def _connect(job):
    async with Client() as client:
        yield lambda prompt: _INTERFACES[job.use](client, job, prompt)


def connect(job, variant):
    return _connect(job) if job.use in _INTERFACES else ours.connect(job, variant)
