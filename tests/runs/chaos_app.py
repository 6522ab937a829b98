"""The app that the workers of the chaos run serve. ``CHAOS`` holds its stores, its lease and the file of refunds."""

import json
import os
import secrets

import anyio

from anyio_events import ToolCall, UserMessage
from anyio_events.agent import tool
from anyio_events.asgi import ChatApp
from anyio_events.harness import AgentHarness
from anyio_events.testing import ScriptedModel, ScriptedReply

options = json.loads(os.environ["CHAOS"])
ledger = os.open(options.pop("ledger"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@tool(needs_approval=True)
async def refund(order: str) -> str:
    os.write(ledger, f"{order}\n".encode())
    await anyio.sleep(0.1)
    return f"refunded {order}"


def reply(request):
    name, last = secrets.token_hex(6), request.context.messages[-1]
    content = [" ".join(f"{name}-{n}" for n in range(12))]
    if isinstance(last, UserMessage) and last.text.startswith("refund"):
        content.append(ToolCall(name, "refund", {"order": name}))
    return ScriptedReply(content, delay=0.02)


def agent(session, user):
    return AgentHarness(ScriptedModel(reply, repeat=True), session=session, tools=[refund])


app = ChatApp(agent, user=lambda scope: "ada", protocol="pi", **options)
