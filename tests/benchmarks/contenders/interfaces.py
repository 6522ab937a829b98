"""The other ways of using anyio-events. ``job.use`` names one; any other job is a plain ``client.stream``."""

import functools
import json
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import attrs
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import anyio_events
from anyio_events import (
    Client,
    Context,
    EventStream,
    FallbackModel,
    FileContent,
    LimitedModel,
    Sentences,
    TransformedModel,
    UserMessage,
    from_json,
    merge,
    otel,
    sync,
    tee,
    to_json,
)
from anyio_events.agent import Agent, Approve, tool
from anyio_events.asgi import EventStreamResponse, read_reply
from anyio_events.harness import AgentHarness, Session
from anyio_events.provider import WrapperModel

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


async def _approvals(client, job, prompt):
    """One reply with many calls, all of which wait for approval and then run."""
    agent = Agent(model_of(job), tools=[tool(look_up, needs_approval=True)], client=client, **SETTINGS)
    await agent.prompt(prompt)
    await agent.prompt([Approve(call.id) for call in agent.awaiting])
    result = result_of("", *agent.messages)
    return result._replace(watched=result.text)


async def _served(events, protocol):
    bodies = []

    async def send(message):
        bodies.append(message.get("body", b""))

    await EventStreamResponse(events, protocol=protocol)({"type": "http"}, anyio.sleep_forever, send)
    return bodies


async def _relay(client, job, prompt):
    """Both ends: the ASGI response, and then the reader that rebuilds the reply from its bytes."""
    bodies = await _served(client.stream(model_of(job), prompt, **SETTINGS), "pi")

    async def received():
        for body in filter(None, bodies):
            yield body

    return await watch(read_reply(received()))


async def _ui_protocol(protocol, client, job, prompt):
    """The ASGI response, and then one JSON parse for each of its events."""
    events = client.stream(model_of(job), prompt, **SETTINGS)
    lines = b"".join(await _served(events, protocol)).splitlines()
    deltas = [json.loads(line[5:]).get("delta", "") for line in lines if line.startswith(b"data: {")]
    return result_of("".join(deltas), events.result_nowait())


def _wrapped(wrap):
    return lambda client, job, prompt: watch(client.stream(wrap(model_of(job)), prompt, **SETTINGS))


async def _queue(client, job, prompt):
    """``job.queued`` replies are asked for at once, and eight run at a time."""
    model, results = LimitedModel(model_of(job), concurrency=8), []

    async def ask():
        results.append(await watch(client.stream(model, prompt, **SETTINGS)))

    async with anyio.create_task_group() as group:
        for _ in range(job.queued):
            group.start_soon(ask)
    assert results == results[:1] * job.queued
    return results[0]


async def _tee(client, job, prompt):
    async with tee(client.stream(model_of(job), prompt, **SETTINGS)) as (first, second):
        async with anyio.create_task_group() as group:
            group.start_soon(watch, second)
            return await watch(first)


async def _merge(client, job, prompt):
    async with merge(*(client.stream(model_of(job), prompt, **SETTINGS) for _ in range(2))) as events:
        deltas = [event.delta async for index, event in events if index and event.type == "text_delta"]
    return result_of("".join(deltas), events.result_nowait()[1])


async def _sync(client, job, prompt):
    with sync.stream(model_of(job), prompt, **SETTINGS) as events:
        deltas = [event.delta for event in events if event.type == "text_delta"]
        return result_of("".join(deltas), events.result())


@functools.cache
def _pdf(megabytes):
    return b"%PDF-1.7\n" + bytes(megabytes * 1_000_000)


async def _file(client, job, prompt):
    message = UserMessage([FileContent(_pdf(job.megabytes)), prompt])
    model = attrs.evolve(model_of(job), files=["application/pdf"])
    return await watch(client.stream(model, [message], **SETTINGS))


async def _json_form(client, job, prompt):
    """A reply, after its context has been to JSON and back."""
    context = from_json(to_json(Context([*ours.past_of(job), UserMessage(prompt)])), Context)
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
    "approvals": _approvals,
    "relay": _relay,
    "vercel": functools.partial(_ui_protocol, "vercel"),
    "ag-ui": functools.partial(_ui_protocol, "ag-ui"),
    "JSON form": _json_form,
    "EventStream": _event_stream,
    "fallback": _wrapped(lambda model: FallbackModel(model, model)),
    "transform": _wrapped(lambda model: TransformedModel(model, Sentences)),
    "queue": _queue,
    "tee": _tee,
    "merge": _merge,
    "sync": _sync,
    "file": _file,
    "wrapper": _wrapped(WrapperModel),
}


@asynccontextmanager
async def _connect(job):
    async with Client() as client:
        yield lambda prompt: _INTERFACES[job.use](client, job, prompt)


@asynccontextmanager
async def _traced(job, variant):
    """With OpenTelemetry's SDK, and spans and metrics kept in memory."""
    spans, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    otel.instrument(tracers, meter_provider=MeterProvider([InMemoryMetricReader()], shutdown_on_exit=False))
    async with ours.connect(job, variant) as ask:
        yield ask
    otel.uninstrument()
    assert len(spans.get_finished_spans()) == 2 * (1 + job.count)


def connect(job, variant):
    if job.use == "tracing":
        return _traced(job, variant)
    return _connect(job) if job.use in _INTERFACES else ours.connect(job, variant)
