"""A chat page with a Stop button. In this folder: ``uvicorn app:app``.

Set CHAT_MODEL to a model such as ``anthropic/claude-sonnet-4-6``, and its vendor's key. For a server of your own,
also set CHAT_BASE_URL. With no CHAT_MODEL, a scripted model answers.
"""

import logging
import os
import secrets
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Body, Cookie, Depends, FastAPI, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles

from anyio_events import AssistantMessage, AssistantMessageEventStream, Client, Context, Model, UserMessage, get_model
from anyio_events.asgi import EventStreamResponse, wait_for_responses
from anyio_events.testing import ScriptedModel, ScriptedReply

MAX_CONVERSATIONS = 1000
NO_MODEL = (
    "No model is configured, so this reply is scripted. To talk to a real one, set CHAT_MODEL to a name such as "
    "anthropic/claude-sonnet-4-6, set its vendor's key, and start the server again. Meanwhile, try the Stop button: "
    "the text so far stays in the conversation, even after you reload the page."
)


@dataclass
class Conversation:
    messages: list[UserMessage | AssistantMessage] = field(default_factory=list)
    streaming: AssistantMessageEventStream | None = None

    def stop(self) -> None:
        """End the reply that is streaming, if there is one, and keep what it has said."""
        if self.streaming is not None:
            self.streaming.abort()
            self.messages.append(self.streaming.result_nowait())
            self.streaming = None


def configured_model() -> Model:
    if name := os.environ.get("CHAT_MODEL"):
        return get_model(name, base_url=os.environ.get("CHAT_BASE_URL"))
    return ScriptedModel(ScriptedReply(NO_MODEL, delay=0.06), repeat=True)


def create_app(model: Model) -> FastAPI:
    client = Client()
    # By a random id that only the server makes, and that only its visitor's cookie holds.
    conversations: dict[str, Conversation] = {}

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncGenerator[None]:
        async with client:
            yield
        await wait_for_responses()

    app = FastAPI(lifespan=lifespan)

    async def own_conversation(visitor: Annotated[str, Cookie()] = "") -> Conversation:
        if visitor not in conversations:
            raise HTTPException(404, "There is no such conversation.")
        conversations[visitor] = conversations.pop(visitor)  # The one that is unused the longest stays first.
        return conversations[visitor]

    @app.post("/conversation", status_code=204)
    async def start_conversation(request: Request, response: Response) -> None:
        if len(conversations) >= MAX_CONVERSATIONS:
            conversations.pop(next(iter(conversations))).stop()
        visitor = secrets.token_urlsafe(32)
        conversations[visitor] = Conversation()
        response.set_cookie("visitor", visitor, httponly=True, samesite="strict", secure=request.url.scheme == "https")

    @app.get("/messages")
    async def history(
        conversation: Annotated[Conversation, Depends(own_conversation)], response: Response
    ) -> list[dict[str, str | None]]:
        response.headers["cache-control"] = "no-store"
        return [
            {"role": each.role, "text": each.text, "stopReason": None if each.role == "user" else each.stop_reason}
            for each in conversation.messages
        ]

    @app.post("/messages")
    async def reply(
        conversation: Annotated[Conversation, Depends(own_conversation)],
        text: Annotated[str, Body(embed=True, min_length=1, max_length=20_000)],
    ) -> EventStreamResponse:
        conversation.stop()  # Another tab may be streaming, or this message may have overtaken the Stop.
        conversation.messages.append(UserMessage(text))
        events = conversation.streaming = client.stream(model, Context(conversation.messages), max_tokens=1024)

        def save(message: AssistantMessage) -> None:
            if message.failure:  # The browser learns only its kind.
                logging.getLogger("chat").error("the reply failed: %r", message.error_message)
            if conversation.streaming is events:
                conversation.stop()

        return EventStreamResponse(events, on_end=save)

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


app = create_app(configured_model())
