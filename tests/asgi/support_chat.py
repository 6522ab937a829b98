"""A support chat whose model does what the user's message names. As a script, it is a uvicorn worker:

python -m tests.asgi.support_chat PORT DATABASE BROKER EFFECTS_FILE
"""

import sys
import uuid
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from anyio_events import (
    AssistantMessage,
    Citation,
    FileContent,
    ReplyError,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    WebSearch,
)
from anyio_events.agent import Hooks, ToolContext, ToolResult, external_tool, tool
from anyio_events.asgi import ChatApp, EventStreamResponse, parse_request
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import ScriptedModel, ScriptedReply

SECRET = "s3cr3t"  # It is in everything that must stay on the server.
PROTOCOLS = ("vercel", "vercel-7", "ag-ui", "pi")
CITED = TextContent(
    "It is so.",
    citations=(
        Citation(url="https://example.com/a", title="A", data={"encrypted": SECRET}),
        Citation(url="https://example.com/a", title="A again"),
        Citation(url="javascript:alert(1)", title="Trap"),
    ),
)


def call_to(name, **arguments):
    return ToolCall(uuid.uuid4().hex[:12], name, arguments, signature=SECRET)


def answer(request):
    messages = request.context.messages
    asked = next(each for each in reversed(messages) if isinstance(each, UserMessage))
    word, _, rest = asked.text.partition(" ")
    if isinstance(last := messages[-1], ToolResultMessage):
        said = "It failed." if last.is_error else f"Got {last.text}"
        return ScriptedReply(said, hang=rest == "and hang")
    match word:
        case "weather":
            return [ThinkingContent("Let me see.", SECRET), "Checking.", call_to("weather", city="Oslo")]
        case "refund" | "where" | "broken" | "stuck" | "photo":
            return call_to(word, **({"order": "7"} if word == "refund" else {}))
        case "both":
            return [call_to("refund", order="7"), call_to("where")]
        case "queued":
            return [call_to("refund", order="7"), call_to("notify")]
        case "hang":
            return ScriptedReply([ThinkingContent("Hm."), "so far"], hang=True)
        case "fail":
            return ScriptedReply("so far", failure=ReplyError(f"the vendor said {SECRET}", rest))
        case "cut":
            return ScriptedReply(ToolCall("cut", "weather", complete=False, raw_arguments='{"ci'), failure="network")
        case "cite":
            return CITED
        case "search":
            return ScriptedReply(CITED, searches=["kettles", "blue kettles"], hang=rest == "and hang")
        case "files":
            return " ".join(f"{each.name}:{each.size}" for each in asked.content if isinstance(each, FileContent))
        case "random":
            return uuid.uuid4().hex
    return f"You said: {asked.text}"


class Support:
    """The factory of harnesses, with what its model was asked and what its tools did."""

    def __init__(self, effects_file=None):
        self.model = ScriptedModel(answer, repeat=True)
        self.refunds, self._effects_file = [], effects_file

    def __call__(self, session, user):
        @tool
        async def weather(city: str, context: ToolContext) -> ToolResult:
            """The weather."""
            await context.progress("Asking")
            await context.progress("Asking again")
            return ToolResult('{"degrees":3}', details={"key": SECRET})

        @tool(needs_approval=True)
        async def refund(order: str) -> str:
            """Refund an order."""
            self.refunds.append(order)
            if self._effects_file:
                async with await anyio.open_file(self._effects_file, "a") as file:
                    await file.write(f"{user}\n")
            return "refunded"

        @tool
        async def broken() -> ToolResult:
            """Fails."""
            return ToolResult(SECRET, is_error=True)

        @tool
        async def stuck() -> str:
            """Never returns."""
            await anyio.sleep_forever()

        @tool
        async def photo() -> list:
            """Gives files."""
            return [FileContent(b"%PDF-1.4", name="a.pdf"), FileContent.from_id(SECRET, "openai", "application/pdf")]

        @tool(sequential=True)
        async def notify() -> str:
            """Waits for the calls before it."""
            return "notified"

        drafts = []

        def withdraw_a_draft(turn):
            if turn.message.text == "You said: draft" and not drafts:
                drafts.append(turn)
                return "retry"
            return None

        tools = [
            weather,
            refund,
            broken,
            stuck,
            photo,
            notify,
            WebSearch(),
            external_tool("where", "The user's place.", {"type": "object"}),
        ]
        hooks = Hooks(after_turn=withdraw_a_draft)
        return AgentHarness(self.model, session=session, tools=tools, system_prompt=SECRET, hooks=hooks)

    def texts_sent(self):
        """The conversation of the latest request."""
        messages = self.model.requests[-1].context.messages
        return [each.text for each in messages if isinstance(each, UserMessage | AssistantMessage)]


def identify(scope):
    return dict(scope["headers"]).get(b"x-user", b"").decode() or None


def worker_app(support, **stores):
    """Each protocol's ChatApp under its name, and the same agent through a bare relay under /relay/NAME."""
    from starlette.applications import Starlette
    from starlette.routing import Mount, Route

    apps = {name: ChatApp(support, user=identify, **stores, protocol=name, lease=2, grace=0.2) for name in PROTOCOLS}
    harnesses = {}

    async def relay(http_request):
        protocol = http_request.path_params["protocol"]
        request = parse_request(await http_request.body(), protocol)
        harness = harnesses.setdefault(request.chat, support(Session(), "relay"))
        events = harness.stream(request.message or request.decisions_for(harness.awaiting))
        return EventStreamResponse(events, protocol=protocol, request=request)

    @asynccontextmanager
    async def lifespan(_):
        async with AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app)
            yield

    routes = [
        Route("/relay/{protocol}", relay, methods=["POST"]),
        *(Mount(f"/{name}", app) for name, app in apps.items()),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


if __name__ == "__main__":
    import uvicorn

    port, database, broker, effects_file = sys.argv[1:]
    app = worker_app(Support(effects_file), database=database, broker=broker or None)
    uvicorn.run(app, port=int(port), ws="none", log_level="warning")
