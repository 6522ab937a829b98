"""Spans and metrics: what they hold, how they nest, and that they all end."""

import subprocess
import sys

import anyio
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import Histogram, InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from anyio_events import (
    Context,
    FallbackModel,
    FileContent,
    ThinkingContent,
    Tool,
    ToolCall,
    Usage,
    UserMessage,
    WebSearch,
    complete,
    otel,
    stream,
    sync,
)
from anyio_events.agent import Agent, Approve, Hooks, ToolContext, ToolResult, tool
from anyio_events.harness import AgentHarness
from anyio_events.provider import InProcessModel
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse
from tests.http.server import Server, always, sized

pytestmark = pytest.mark.anyio

USAGE = Usage(input=10, output=5, cache_read=3, cache_write=2)
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Recorder(SpanProcessor):
    def __init__(self):
        self.started = 0
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(self)
        self.tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.span = self.tracers.get_tracer("test").start_as_current_span

    def on_start(self, span, parent_context=None):
        self.started += 1

    def instrument(self, **options):
        otel.instrument(self.tracers, meter_provider=self.meters, **options)

    def spans(self, prefix=""):
        spans = self._exporter.get_finished_spans()
        assert len(spans) == self.started, "a span has not ended"
        return sorted((span for span in spans if span.name.startswith(prefix)), key=lambda span: span.start_time)

    def tree(self, parent=None):
        """Each span's name, or its name and its children."""
        children = [span for span in self.spans() if (span.parent and span.parent.span_id) == parent]
        return [(span.name, below) if (below := self.tree(span.context.span_id)) else span.name for span in children]

    def metrics(self):
        [resource] = self._reader.get_metrics_data().resource_metrics
        return {metric.name: metric for scope in resource.scope_metrics for metric in scope.metrics}

    def everything(self):
        return "".join(span.to_json() for span in self.spans()) + self._reader.get_metrics_data().to_json()


@pytest.fixture
def recorder(monkeypatch, caplog):
    monkeypatch.delenv(CAPTURE, raising=False)
    recorder = Recorder()
    recorder.instrument()
    yield recorder
    otel.uninstrument()
    # OpenTelemetry only logs an attribute of a wrong type, or a context that is left in the wrong task.
    assert not [record for record in caplog.get_records("call") if record.name.startswith("opentelemetry")]


@tool
async def weather(city: str) -> str:
    """Look up the weather."""
    return f"Sunny in {city}"


def calls(name, **arguments):
    return ScriptedReply(ToolCall("call_1", name, arguments), usage=USAGE)


CHAT = ("chat scripted", ["attempt"])


def comparable(span):
    """Without our own attributes, and timings."""
    attributes = {
        name: value
        for name, value in span.attributes.items()
        if not name.startswith("anyio_events.") and name != "gen_ai.response.time_to_first_chunk"
    }
    return span.name, span.kind, span.status.status_code, attributes


def comparable_metrics(recorder):
    """Each histogram's points. The utility has newer names for a reply's, so those are read as the published ones."""
    tokens = "gen_ai.client.token.usage"
    renamed = {
        "gen_ai.client.inference.duration": ("gen_ai.client.operation.duration", {}),
        "gen_ai.client.inference.operation.input_tokens": (tokens, {"gen_ai.token.type": "input"}),
        "gen_ai.client.inference.operation.output_tokens": (tokens, {"gen_ai.token.type": "output"}),
    }
    points = {}
    for name, metric in recorder.metrics().items():
        if name.startswith("gen_ai.") and isinstance(metric.data, Histogram) and "time_to_first_chunk" not in name:
            name, more = renamed.get(name, (name, {}))
            for point in metric.data.data_points:
                attributes = frozenset({**point.attributes, **more}.items())
                points[name, attributes] = (
                    metric.unit,
                    point.count,
                    point.explicit_bounds,
                    metric.unit == "s" or point.sum,
                )
    assert len(points) == 5
    return points


@pytest.mark.filterwarnings("ignore:The opentelemetry._logs module is deprecated")  # which the utility imports
@pytest.mark.parametrize("capture", ["NO_CONTENT", "SPAN_ONLY"])
async def test_they_equal_those_of_opentelemetrys_own_utility(recorder, monkeypatch, capture):
    types = pytest.importorskip("opentelemetry.util.genai.types")
    from opentelemetry.util.genai.handler import TelemetryHandler

    monkeypatch.setenv(CAPTURE, capture)
    recorder.instrument()
    first = ScriptedReply([ThinkingContent("Hm", "c2ln"), ToolCall("call_1", "weather", {"city": "Oslo"})], usage=USAGE)
    async with LoopbackServer(first, ScriptedReply("Sunny.", usage=USAGE)) as server:
        settings = {"max_tokens": 50, "temperature": 0.5, "stop": ["END"], "session_id": "chat-1"}
        agent = Agent(server.model(), name="guide", system_prompt="Be brief.", tools=[weather], **settings)
        _, *replies = await agent.prompt("Oslo?")

    theirs = Recorder()
    handler = TelemetryHandler(theirs.tracers, theirs.meters)
    prompt = types.InputMessage("user", [types.TextPart("Oslo?")])
    call = [types.ReasoningPart("Hm"), types.ToolCallRequestPart({"city": "Oslo"}, "weather", "call_1")]
    result = types.InputMessage("tool", [types.ToolCallResponsePart("Sunny in Oslo", "call_1")])
    answer = types.OutputMessage("assistant", [types.TextPart("Sunny.")], "stop")

    def chat(inputs, output, response_id):
        address = {"server_address": "127.0.0.1", "server_port": int(server.url.rpartition(":")[2])}
        with handler.inference("loopback", request_model="scripted", **address, conversation_id="chat-1") as reply:
            reply.max_tokens, reply.temperature, reply.stop_sequences, reply.request_stream = 50, 0.5, ["END"], True
            reply.system_instruction, reply.input_messages = [types.TextPart("Be brief.")], inputs
            reply.tool_definitions = [types.FunctionToolDefinition("weather", weather.description, weather.parameters)]
            reply.output_messages, reply.response_id = [output], response_id
            reply.input_tokens, reply.output_tokens = 15, 5
            reply.cache_read_input_tokens, reply.cache_write_input_tokens = 3, 2

    with handler.invoke_local_agent(request_model="scripted", agent_name="guide", conversation_id="chat-1") as run:
        chat([prompt], types.OutputMessage("assistant", call, "tool_call"), replies[0].response_id)
        described = {"tool_type": "function", "tool_call_id": "call_1", "tool_description": weather.description}
        with handler.tool("weather", agent_name="guide", **described) as execution:
            execution.arguments, execution.tool_result = {"city": "Oslo"}, "Sunny in Oslo"
        chat([prompt, types.InputMessage("assistant", call), result], answer, replies[2].response_id)
        run.input_messages, run.output_messages, run.input_tokens, run.output_tokens = [prompt], [answer], 30, 10

    ours = [comparable(span) for span in recorder.spans() if span.name != "attempt"]
    assert ours == [*map(comparable, theirs.spans())]
    assert ("gen_ai.input.messages" in ours[1][3]) == (capture == "SPAN_ONLY")
    assert comparable_metrics(recorder) == comparable_metrics(theirs)


async def test_they_cross_a_real_otlp_exporter(recorder):
    exporters = pytest.importorskip("opentelemetry.exporter.otlp.proto.http.trace_exporter")
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    recorder.instrument(capture_content=True)
    model = ScriptedModel(calls("weather", city="Tromsø"), ScriptedReply("Sunny.", usage=USAGE))
    await Agent(model, tools=[weather]).prompt("Half a character: \ud83d")
    receiver = Server(always(sized(b"")))
    exporter = exporters.OTLPSpanExporter(f"{receiver.url}v1/traces")
    try:
        assert exporter.export(recorder.spans()).name == "SUCCESS"
    finally:
        exporter.shutdown()
        receiver.stop()

    [resource] = ExportTraceServiceRequest.FromString(receiver.requests[0]["body"]).resource_spans
    received = resource.scope_spans[0].spans
    assert [(span.name, len(span.attributes)) for span in received] == [
        (span.name, len(span.attributes)) for span in recorder.spans()
    ]
    values = {each.key: each.value for span in received for each in span.attributes}
    assert values["gen_ai.tool.call.result"].string_value == "Sunny in Tromsø"
    assert values["gen_ai.usage.input_tokens"].int_value == 15


async def test_a_tools_own_spans_and_a_sub_agents_nest_under_it(recorder):
    @tool
    async def delegate() -> str:
        """Ask another agent."""
        await Agent(ScriptedModel(ScriptedReply("Done.", usage=USAGE)), name="inner").prompt("Go")
        return "Done."

    @tool
    def query() -> str:
        """Runs in a thread."""
        with recorder.span("SELECT"):
            return "1"

    model = ScriptedModel(calls("delegate"), calls("query"), "Finished.")
    with recorder.span("POST /chat"):
        async with Agent(model, name="outer", tools=[delegate, query]).stream("Go") as events:
            with recorder.span("the reader's"):
                await events.result()
    delegated = ("execute_tool delegate", [("invoke_agent inner", [CHAT])])
    run = ("invoke_agent outer", [CHAT, delegated, CHAT, ("execute_tool query", ["SELECT"]), CHAT])
    [(root, children)] = recorder.tree()
    assert (root, sorted(children, key=str)) == ("POST /chat", [run, "the reader's"])


async def test_only_the_outermost_run_is_a_root(recorder):
    @tool
    async def delegate() -> str:
        """Ask another agent."""
        return (await Agent(ScriptedModel("Done."), name="inner").prompt("Go"))[-1].text

    await Agent(ScriptedModel(calls("delegate"), "Finished."), name="outer", tools=[delegate]).prompt("Go")
    await Agent(ScriptedModel("Hello."), name="next").prompt("Go")
    roots = [span.attributes.get("gen_ai.agent.invocation.root") for span in recorder.spans("invoke_agent")]
    assert roots == [True, None, True]


def test_the_sync_api_nests_under_the_callers_span(recorder):
    with recorder.span("view"):
        sync.complete(ScriptedModel("Hello"), "Hi")
        sync.prompt(Agent(ScriptedModel("Hello")), "Hi")
    assert recorder.tree() == [("view", [CHAT, ("invoke_agent", [CHAT])])]


async def test_tracing_changes_no_outcome(recorder):
    async def outcomes():
        model = ScriptedModel(calls("weather", city="Oslo"), "Sunny.")
        messages = await Agent(model, tools=[WebSearch(), weather]).prompt("Go")
        async with LoopbackServer("Hello") as server:
            context = Context("Hi", tools=[Tool("odd", "Has no JSON form.", {"type": "object", "default": object()})])
            return messages, (await complete(server.model(), context)).failure

    recorder.instrument(capture_content=True)
    traced = await outcomes()
    otel.uninstrument()
    assert traced == await outcomes()
    assert traced[0][-1].text == "Sunny."


async def test_each_attempt_has_a_span(recorder):
    async with LoopbackServer(ServerResponse.error(429, retry_after=0), "Hello") as server:
        await complete(server.model(), "Hi")
    assert recorder.tree() == [("chat scripted", ["attempt", "attempt"])]
    reply, failed, good = recorder.spans()
    assert (failed.attributes["error.type"], failed.attributes["http.response.status_code"]) == ("rate_limit", 429)
    assert [span.status.is_unset for span in (reply, failed, good)] == [True, False, True]
    assert 0 < reply.attributes["gen_ai.response.time_to_first_chunk"] <= (reply.end_time - reply.start_time) / 1e9
    assert len(recorder.metrics()["anyio_events.attempt.duration"].data.data_points) == 2


async def test_a_wrapper_counts_nothing_twice(recorder):
    broken = ScriptedModel(ScriptedReply(failure="overloaded"))
    await complete(FallbackModel(broken, ScriptedModel(ScriptedReply("Hello", usage=USAGE))), "Hi", max_retries=0)
    assert recorder.tree() == [("wrapper FallbackModel", [CHAT, CHAT])]
    assert [span.attributes.get("error.type") for span in recorder.spans("chat")] == ["overloaded", None]
    assert [(point.count, point.sum) for point in recorder.metrics()["gen_ai.client.token.usage"].data.data_points] == [
        (1, 15),
        (1, 5),
    ]


async def test_a_router_that_lists_no_wrapped_models_counts_nothing_twice(recorder):
    class Router(InProcessModel):
        async def answer(self, call):
            await call.forward(ScriptedModel(ScriptedReply("Hello", usage=USAGE)))

    await complete(Router("router", "router", "local"), "Hi")
    assert [span.attributes.get("gen_ai.usage.input_tokens") for span in recorder.spans("chat")] == [None, 15]
    assert [point.sum for point in recorder.metrics()["gen_ai.client.token.usage"].data.data_points] == [15, 5]


@pytest.mark.parametrize("capture", [False, True])
async def test_content_only_on_request_and_secrets_never(recorder, capture):
    @tool
    async def leaky(note: str) -> str:
        """Fails."""
        raise RuntimeError("the password is SECRET")

    def refuse(request):
        return ServerResponse.error(401, f"PRIVATE is not allowed for {request.headers['authorization']}")

    recorder.instrument(capture_content=capture)
    files = [FileContent(b"%PDF-1.7 " + b"BYTES!" * 9), FileContent("https://me:SECRET@localhost/a.pdf?sig=SECRET")]
    async with LoopbackServer(calls("leaky", note="PRIVATE"), refuse) as server:
        url = server.url.replace("//", "//me:SECRET-too@") + "?code=SECRET-code"
        model = server.model("openai-responses", base_url=url, files=["application/pdf"])
        agent = Agent(model, system_prompt="PRIVATE", tools=[leaky], api_key="sk-SECRET-key")
        await agent.prompt(UserMessage(["PRIVATE", *files]))
    recorded = recorder.everything()
    assert ("PRIVATE" in recorded, "application/pdf" in recorded) == (capture, capture)
    assert "SECRET" not in recorded
    assert "JVBER" not in recorded  # how a PDF starts, in base64
    errors = [span.attributes.get("error.type") for span in recorder.spans() if span.name != "attempt"]
    assert errors == ["auth", None, "RuntimeError", "auth"]


async def test_what_hooks_redact_is_not_recorded(recorder):
    recorder.instrument(capture_content=True)
    hooks = Hooks(before_run=lambda _: [UserMessage("clean")], after_tool=lambda call, result: ToolResult("clean"))
    await Agent(ScriptedModel(calls("weather", city="Oslo"), "Done."), tools=[weather], hooks=hooks).prompt("PRIVATE")
    assert "PRIVATE" not in recorder.everything()
    assert "Sunny" not in recorder.everything()


@pytest.mark.parametrize("stop", ["abort", "scope", "leave"])
@pytest.mark.parametrize("during", ["message_update", "tool_execution_update"])
async def test_a_stopped_run_ends_all_its_spans_and_none_is_an_error(recorder, stop, during):
    @tool
    async def slow(context: ToolContext) -> str:
        """Never returns."""
        async with stream(ScriptedModel(ScriptedReply("Inner", hang=True)), "Hi") as events:
            async for _ in events.text_deltas():
                await context.progress("Working")

    reply = ScriptedReply("Some text", hang=True) if during == "message_update" else calls("slow")
    with anyio.CancelScope() as scope:
        async with Agent(ScriptedModel(reply), tools=[slow]).stream("Go") as events:
            async for event in events:
                if event.type == during:
                    if stop == "leave":
                        break
                    (events.abort if stop == "abort" else scope.cancel)()
    spans = recorder.spans()
    assert len(spans) == (3 if during == "message_update" else 6)
    assert {span.status.status_code for span in spans} == {StatusCode.UNSET}
    assert spans[0].attributes["anyio_events.end_reason"] == "aborted"
    assert recorder.spans("chat")[-1].attributes["gen_ai.response.finish_reasons"] == ("aborted",)


async def test_a_paused_run_ends_its_span_and_the_tool_is_in_the_next(recorder):
    @tool(needs_approval=True)
    async def refund() -> ToolResult:
        """Fails politely."""
        return ToolResult("Too late.", is_error=True)

    agent = Agent(ScriptedModel(calls("refund"), "Sorry."), tools=[refund])
    await agent.prompt("Go")
    await agent.prompt([Approve("call_1")])
    assert recorder.tree() == [("invoke_agent", [CHAT]), ("invoke_agent", ["execute_tool refund", CHAT])]
    assert [span.attributes["anyio_events.end_reason"] for span in recorder.spans("invoke")] == ["paused", "done"]
    assert recorder.spans("execute_tool")[0].attributes["error.type"] == "tool_error"


async def test_a_compaction(recorder):
    harness = AgentHarness(ScriptedModel("Noted.", repeat=True))
    for _ in range(3):
        await harness.prompt("word " * 20_000)
    assert await harness.compact()
    name, children = recorder.tree()[-1]
    assert (name, children[0]) == ("compaction", CHAT)
    assert recorder.spans("compaction")[-1].attributes["anyio_events.compaction.reason"] == "manual"
    assert "anyio_events.step.duration" in recorder.metrics()


async def test_instrumenting_twice_records_once_and_undoing_it_nothing(recorder):
    recorder.instrument()
    await Agent(ScriptedModel("Hello")).prompt("Hi")
    otel.uninstrument()
    await Agent(ScriptedModel("Hello")).prompt("Hi")
    assert recorder.tree() == [("invoke_agent", [CHAT])]


def test_without_opentelemetry_the_error_names_the_extra():
    program = "import sys; sys.modules['opentelemetry'] = None; import anyio_events.otel"
    assert (
        "anyio-events[otel]" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
