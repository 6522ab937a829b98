"""A scripted model, so that the page runs with no key. It knows a few questions."""

import re
import uuid

from anyio_events import Citation, FileContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage, UserMessage
from anyio_events.provider import Request
from anyio_events.testing import ScriptedModel, ScriptedReply

NO_MODEL = (
    "No model is configured, so this reply is scripted. To talk to a real one, set CHAT_MODEL to a name such as "
    "anthropic/claude-sonnet-4-6, set its vendor's key, and start the server again.\n\n"
    "Meanwhile, reload the page or open it in a second tab: this reply goes on. Press Stop, and the text so far stays "
    "in the chat. Ask for a refund, and you are asked to approve it, even if the server has restarted in between."
)
SOURCES = (
    Citation(url="https://anyio.readthedocs.io/en/stable/cancellation.html", title="Cancellation and timeouts"),
    Citation(url="https://trio.readthedocs.io/en/stable/design.html", title="Trio's design and internals"),
)


def call(name: str, order: str) -> ToolCall:
    return ToolCall(uuid.uuid4().hex, name, {"order": order})


def answer(request: Request) -> ScriptedReply:
    last = request.context.messages[-1]
    asked = next(each for each in reversed(request.context.messages) if isinstance(each, UserMessage))
    order = match[0] if (match := re.search(r"\d+", asked.text)) else "7"
    content: list[str | TextContent | ThinkingContent | ToolCall]
    if isinstance(last, ToolResultMessage) and last.tool_name == "find_order":
        content = [f"Order {order} is a blue kettle, for $39.00. I can refund it in full.", call("refund", order)]
    elif isinstance(last, ToolResultMessage):
        content = ["All right, I haven't refunded it." if last.is_error else "Done. The $39.00 is on its way back."]
    elif names := [block.name or "a file" for block in asked.content if isinstance(block, FileContent)]:
        content = [f"I have {', '.join(names)}. A real model would read it now."]
    elif "refund" in asked.text.lower():
        content = [ThinkingContent("I should look the order up before I refund it."), call("find_order", order)]
    elif "source" in asked.text.lower():
        content = [TextContent("A model that searches the web cites its sources, like these.", citations=SOURCES)]
    else:
        content = [NO_MODEL]
    return ScriptedReply(content, delay=0.05)


def scripted_model() -> ScriptedModel:
    return ScriptedModel(answer, repeat=True)
