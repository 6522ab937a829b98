"""OpenTelemetry spans and metrics for replies, attempts, tools, runs and compactions, by the GenAI conventions.

Rules:

- Each span is entered and left in the task that does the work, so spans nest by context variables alone, and every one
  ends however its work ends. Nothing here runs for each delta.
- Only a model that answers by itself has a ``chat`` span and counts tokens. A wrapper's span only groups those.
- Text that a user, a model, a tool or a server wrote is recorded only with ``capture_content``. That includes error
  messages, which may quote any of them. Exceptions' messages and the bytes of files are never recorded.
- A stop is not an error.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

try:
    from opentelemetry import context, metrics, trace
except ImportError as _missing:
    raise ImportError("tracing needs: pip install 'anyio-events[otel]'") from _missing

from .._version import __version__
from ..agent import Hooks, Step, add_global_hooks
from ..client import members, reply_observers
from ..llm import AssistantMessage, Failure, ReplyError, Request, Tool, UserMessage
from ._attributes import (
    Attributes,
    input_messages,
    of_context,
    of_model,
    of_reply,
    of_request,
    of_server,
    of_usage,
    output_messages,
    present,
    structured,
)

__all__ = ["instrument", "uninstrument"]

_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_REQUEST_BUCKETS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60]
_RUN_BUCKETS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400]
_TOKEN_BUCKETS = [4**power for power in range(14)]

_INSIDE_A_RUN = context.create_key("anyio_events.inside_a_run")

_undo: list[Callable[[], None]] = []


def instrument(
    tracer_provider: trace.TracerProvider | None = None,
    *,
    meter_provider: metrics.MeterProvider | None = None,
    capture_content: bool | None = None,
) -> None:
    """Record spans and metrics for all the replies and agents of this process. A second call replaces the first.

    Example::

        from anyio_events import otel

        otel.instrument()

    Args:
        tracer_provider: Where spans go. By default, to OpenTelemetry's global provider.
        meter_provider: Where metrics go. By default, to the global provider.
        capture_content: Whether spans hold prompts, replies, and tools' arguments and results. By default they do only
            if ``OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT`` is ``SPAN_ONLY`` or ``SPAN_AND_EVENT``.
    """
    if capture_content is None:
        capture_content = os.environ.get(_CAPTURE_VARIABLE, "").strip().upper() in ("SPAN_ONLY", "SPAN_AND_EVENT")
    telemetry = _Telemetry(tracer_provider, meter_provider, capture_content)
    uninstrument()
    reply_observers.append(telemetry.observe_reply)
    _undo.append(lambda: reply_observers.remove(telemetry.observe_reply))
    _undo.append(add_global_hooks(Hooks(around=telemetry.observe_step)))


def uninstrument() -> None:
    """Stop recording. Spans that have started still end."""
    while _undo:
        _undo.pop()()


class _Operation:
    """A span, and the attributes that its metrics share with it."""

    def __init__(self, span: trace.Span, capture_content: bool) -> None:
        self.span = span
        self.captures_content = capture_content and span.is_recording()
        self.metric_attributes: dict[str, Any] = {}
        self._start = perf_counter()

    @property
    def seconds(self) -> float:
        return perf_counter() - self._start

    def set(self, attributes: Attributes, *, on_metrics: bool = False) -> None:
        self.span.set_attributes(attributes := present(attributes))
        if on_metrics:
            self.metric_attributes.update(attributes)

    def fail(self, kind: str, message: str | None = None) -> None:
        self.set({"error.type": kind}, on_metrics=True)
        self.span.set_status(trace.StatusCode.ERROR, message if self.captures_content else None)

    def fail_reply(self, failure: Failure, message: str | None) -> None:
        self.set({"http.response.status_code": failure.status})
        self.fail(failure.kind, message)


class _Telemetry:
    """The tracer and the histograms of one call of `instrument`."""

    def __init__(
        self, tracers: trace.TracerProvider | None, meters: metrics.MeterProvider | None, capture_content: bool
    ) -> None:
        self._capture_content = capture_content
        self._tracer = trace.get_tracer("anyio_events", __version__, tracers)
        meter = metrics.get_meter("anyio_events", __version__, meters)

        def histogram(name: str, buckets: list[Any], description: str, unit: str = "s") -> metrics.Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)

        self.replies = histogram("gen_ai.client.operation.duration", _REQUEST_BUCKETS, "A reply, with its retries")
        self.first_chunks = histogram(
            "gen_ai.client.operation.time_to_first_chunk", _REQUEST_BUCKETS, "Until a reply's first content"
        )
        self.tokens = histogram("gen_ai.client.token.usage", _TOKEN_BUCKETS, "A reply's tokens", "{token}")
        self.attempts = histogram("anyio_events.attempt.duration", _REQUEST_BUCKETS, "One attempt at a reply")
        self._tools = histogram("gen_ai.execute_tool.duration", _REQUEST_BUCKETS, "A tool's execution")
        self._runs = histogram("gen_ai.invoke_agent.duration", _RUN_BUCKETS, "An agent's run")
        self._steps = histogram("anyio_events.step.duration", _RUN_BUCKETS, "A compaction, or another step")

    @contextmanager
    def operation(
        self,
        name: str,
        durations: metrics.Histogram | None,
        on_metrics: Attributes,
        on_span_only: Attributes,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    ) -> Iterator[_Operation]:
        """Make a span the current one during the block, and then record how long that took."""
        attributes = present({**on_metrics, **on_span_only})
        with self._tracer.start_as_current_span(
            name, kind=kind, attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            operation = _Operation(span, self._capture_content)
            operation.metric_attributes.update(present(on_metrics))
            try:
                yield operation
            except ReplyError as error:
                if error.failure is not None:
                    operation.fail_reply(error.failure, str(error))
                raise
            except Exception as error:
                operation.fail(type(error).__qualname__)
                raise
            finally:
                if durations is not None:
                    durations.record(operation.seconds, operation.metric_attributes)

    def observe_reply(self, request: Request) -> _ReplyObserver:
        return _ReplyObserver(self, request)

    @contextmanager
    def observe_step(self, step: Step) -> Iterator[None]:
        observe = {"run": self._observe_run, "tool": self._observe_tool}.get(step.kind, self._observe_other)
        with observe(step) as operation:
            yield
            if isinstance(step.error, Exception):
                operation.fail(type(step.error).__qualname__)

    @contextmanager
    def _observe_run(self, step: Step) -> Iterator[_Operation]:
        agent = step.agent
        name = f"invoke_agent {agent.name}" if agent.name else "invoke_agent"
        on_metrics = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent.name,
            "gen_ai.request.model": agent.model.id,
            # A run's time and tokens include its sub-agents', so a dashboard must add up only the outermost runs.
            "gen_ai.agent.invocation.root": None if context.get_value(_INSIDE_A_RUN) else True,
        }
        on_span = {"gen_ai.conversation.id": agent.settings.get("session_id")}
        with self.operation(name, self._runs, on_metrics, on_span) as run:
            token = context.attach(context.set_value(_INSIDE_A_RUN, True))
            try:
                yield run
            finally:
                context.detach(token)
            run.set(of_usage(step.usage))
            if (end := step.result) is None:
                return
            run.set({"anyio_events.end_reason": end.reason})
            replies = [message for message in end.messages if isinstance(message, AssistantMessage)][-1:]
            if end.reason == "error" and step.error is None:
                run.fail(replies[0].failure.kind if replies and replies[0].failure else "_OTHER")
            if run.captures_content:
                # From the history, where the hooks have had their chance to redact the prompt.
                prompts = [message for message in end.messages if isinstance(message, UserMessage)]
                run.set({"gen_ai.input.messages": input_messages(prompts)})
                run.set({"gen_ai.output.messages": output_messages(replies)})

    @contextmanager
    def _observe_tool(self, step: Step) -> Iterator[_Operation]:
        call = step.input
        on_metrics = {"gen_ai.tool.name": call.name, "gen_ai.tool.type": "function"}
        on_metrics["gen_ai.agent.name"] = step.agent.name
        descriptions = {tool.name: tool.description for tool in step.agent.tools if isinstance(tool, Tool)}
        on_span = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.conversation.id": step.agent.settings.get("session_id"),
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.description": descriptions.get(call.name) or None,
        }
        with self.operation(f"execute_tool {call.name}", self._tools, on_metrics, on_span) as tool:
            if tool.captures_content:
                tool.set({"gen_ai.tool.call.arguments": structured(call.arguments)})
            yield tool
            if step.result is None:
                return
            if step.result.is_error and step.error is None and not step.stopped:
                tool.fail("tool_error")
            if tool.captures_content:
                tool.set({"gen_ai.tool.call.result": step.result.text})

    @contextmanager
    def _observe_other(self, step: Step) -> Iterator[_Operation]:
        on_metrics = {"anyio_events.step": step.kind, "gen_ai.agent.name": step.agent.name}
        on_span = {"anyio_events.compaction.reason": step.input if step.kind == "compaction" else None}
        with self.operation(step.kind, self._steps, on_metrics, on_span) as operation:
            yield operation


class _ReplyObserver:
    """One model's part in one reply. The client calls its methods, as ``ReplyObserver`` describes."""

    _reply: _Operation

    def __init__(self, telemetry: _Telemetry, request: Request) -> None:
        self._telemetry, self._request = telemetry, request
        self._is_wrapper = members(request.model)[0] is not request.model

    @contextmanager
    def running(self) -> Iterator[None]:
        telemetry, request, model = self._telemetry, self._request, self._request.model
        if self._is_wrapper:
            with telemetry.operation(f"wrapper {type(model).__name__}", None, {}, {}) as self._reply:
                yield
            return
        on_metrics, on_span = of_model(model), of_request(request)
        name, kind = f"chat {model.id}", trace.SpanKind.CLIENT
        with telemetry.operation(name, telemetry.replies, on_metrics, on_span, kind) as self._reply:
            if self._reply.captures_content:
                self._reply.set(of_context(request.context))
            yield

    @contextmanager
    def attempt(self, number: int, url: str | None) -> Iterator[None]:
        if self._is_wrapper:
            yield
            return
        reply, telemetry = self._reply, self._telemetry
        reply.set(of_server(url), on_metrics=True)
        # Without the operation's name, so that no dashboard takes an attempt for one more reply.
        on_metrics = {name: value for name, value in reply.metric_attributes.items() if name != "gen_ai.operation.name"}
        with telemetry.operation("attempt", telemetry.attempts, on_metrics, {"anyio_events.attempt": number}):
            yield

    def first_content(self) -> None:
        if not self._is_wrapper:
            reply, seconds = self._reply, self._reply.seconds
            reply.set({"gen_ai.response.time_to_first_chunk": seconds})
            self._telemetry.first_chunks.record(seconds, reply.metric_attributes, trace.set_span_in_context(reply.span))

    def end(self, message: AssistantMessage) -> None:
        reply, model = self._reply, self._request.model
        # A router may forward to a model that it doesn't list as wrapped. The message then names that model.
        answered = (message.provider, message.api, message.model) == (model.provider, model.api, model.id)
        if answered and not self._is_wrapper:
            reply.set(usage := of_usage(message.usage))
            for kind in ("input", "output") if usage else ():
                attributes = {**reply.metric_attributes, "gen_ai.token.type": kind}
                self._telemetry.tokens.record(usage[f"gen_ai.usage.{kind}_tokens"], attributes)
            reply.set(of_reply(message))
            if reply.captures_content:
                reply.set({"gen_ai.output.messages": output_messages([message])})
        if message.failure is not None:
            reply.fail_reply(message.failure, message.error_message)
