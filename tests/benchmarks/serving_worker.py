"""A worker of the serving benchmark: ``python -m tests.benchmarks.serving_worker PORT KIND UPSTREAM [STORES]``.

Each kind is an agent with no tools, on Chat Completions, behind Starlette, that answers in Vercel's protocol.
"""

import sys
import time
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

MODEL = "gpt-4.1"


def pydantic_ai(upstream):
    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter

    client = openai.AsyncOpenAI(base_url=upstream, api_key="key", http_client=openai.DefaultAioHttpClient())
    agent = Agent(OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client)))

    async def chat(request):
        return await VercelAIAdapter.dispatch_request(request, agent=agent)

    return Route("/chat/", chat, methods=["POST"]), nullcontext()


def relay(upstream):
    from anyio_events import Client, get_model
    from anyio_events.agent import Agent
    from anyio_events.asgi import EventStreamResponse, parse_request

    client, model = Client(), get_model(f"openai/{MODEL}", api="openai-completions", base_url=upstream)

    async def chat(request):
        message = parse_request(await request.body(), "vercel").message
        return EventStreamResponse(Agent(model, client=client, api_key="key").stream(message), protocol="vercel")

    return Route("/chat/", chat, methods=["POST"]), client


def chat_app(upstream, database, broker=None):
    from anyio_events import Client, get_model
    from anyio_events.asgi import ChatApp
    from anyio_events.harness import AgentHarness

    client, model = Client(), get_model(f"openai/{MODEL}", api="openai-completions", base_url=upstream)

    def agent(session, user):
        return AgentHarness(model, session=session, client=client, api_key="key")

    chats = ChatApp(agent, user=lambda scope: "user", database=database, broker=broker)
    return Mount("/chat", chats), chats


def main(port, kind, *arguments):
    route, running = {"pydantic-ai": pydantic_ai, "relay": relay, "chat-app": chat_app}[kind](*arguments)

    async def cpu(request):
        return JSONResponse(time.process_time())

    @asynccontextmanager
    async def lifespan(_):
        async with running:
            yield

    app = Starlette(routes=[Route("/cpu", cpu), route], lifespan=lifespan)
    # uvloop and httptools are uvicorn's fastest set-up, and what it picks where they are installed.
    uvicorn.run(app, port=int(port), loop="uvloop", http="httptools", ws="none", log_level="warning", backlog=4096)


if __name__ == "__main__":
    main(*sys.argv[1:])
