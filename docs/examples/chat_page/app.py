"""A support chat, with a list of chats, an approval, attachments and Stop. Start it with ``python app.py``.

Set CHAT_MODEL to a model such as ``anthropic/claude-sonnet-4-6``, and its vendor's key. For a server of your own,
also set CHAT_BASE_URL. With no CHAT_MODEL, a scripted model answers. CHAT_SEARCH=1 lets the model search the web.
Chats are stored in chats.db, or in the database at the URL in CHAT_DATABASE.
"""

import hashlib
import os
import secrets
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from scripted import scripted_model

from anyio_events import Client, Model, WebSearch, get_model
from anyio_events.agent import AgentTool, tool
from anyio_events.asgi import ChatApp
from anyio_events.harness import AgentHarness, Session

STATIC = Path(__file__).parent / "static"
SYSTEM_PROMPT = "You answer a shop's customers, briefly and in plain text. Look an order up before you refund it."
YEAR = 365 * 24 * 3600


@tool
async def find_order(order: str) -> dict[str, str]:
    """Look up an order by its number."""
    return {"order": order, "item": "Blue kettle", "paid": "$39.00", "status": "delivered"}


@tool(needs_approval=True)
async def refund(order: str) -> str:
    """Refund an order in full."""
    return f"Order {order} was refunded."


def visitor(scope: Any) -> str | None:
    """There is no login: each browser is a user. Only a hash of its cookie reaches the database."""
    token = Request(scope).cookies.get("visitor", "")
    return hashlib.sha256(token.encode()).hexdigest() if len(token) >= 32 else None


def create_app(model: Model, database: str, *, search: bool = False) -> FastAPI:
    client = Client()
    tools: list[AgentTool | WebSearch] = [find_order, refund, WebSearch()] if search else [find_order, refund]

    def agent(session: Session, user: str) -> AgentHarness:
        return AgentHarness(model, session=session, client=client, system_prompt=SYSTEM_PROMPT, tools=tools)

    # The page takes 10 MB of files, which are a third larger in a request.
    chats = ChatApp(agent, user=visitor, database=database, protocol="vercel-7", max_body=15_000_000)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncGenerator[None]:
        async with client, chats:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.get("/")
    async def page(request: Request) -> FileResponse:
        response = FileResponse(STATIC / "index.html", headers={"cache-control": "no-store"})
        if visitor(request.scope) is None:
            secure = request.url.scheme == "https"
            response.set_cookie("visitor", secrets.token_urlsafe(32), max_age=YEAR, httponly=True, secure=secure)
        return response

    app.mount("/chats", chats)
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


name = os.environ.get("CHAT_MODEL")
app = create_app(
    get_model(name, base_url=os.environ.get("CHAT_BASE_URL")) if name else scripted_model(),
    os.environ.get("CHAT_DATABASE", "sqlite:///chats.db"),
    search=os.environ.get("CHAT_SEARCH") == "1",
)

if __name__ == "__main__":
    uvicorn.run(app, port=int(os.environ.get("PORT", "8000")))
