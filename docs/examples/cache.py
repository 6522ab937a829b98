"""A cache of replies, as a wrapper around any model. Takes a vendor/id, if you have a key."""

import hashlib
import sys
from collections.abc import MutableMapping

import anyio

from anyio_events import AssistantMessage, Model, Prices, Usage, complete, from_json, to_json
from anyio_events.provider import Call, Request, WrapperModel
from anyio_events.testing import ScriptedModel, ScriptedReply


class Cached(WrapperModel):
    """Keeps finished replies in ``store``, which can be a dict or a ``shelve`` file."""

    def __init__(self, model: Model | str, store: MutableMapping[str, str]) -> None:
        super().__init__(model)
        self.store = store

    async def answer(self, call: Call) -> None:
        key = fingerprint(call.request)
        if key in self.store:
            call.replay(from_json(self.store[key], AssistantMessage))
            return
        message = await call.forward(self.model)
        if message.stop_reason in ("stop", "toolUse"):
            self.store[key] = to_json(message)


def fingerprint(request: Request) -> str:
    """A hash of what shapes the reply. The times at which the messages were made are left out."""
    context = request.context
    said = [(message.role, message.content) for message in context.messages]
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    sampling = [request.max_tokens, request.temperature, request.top_p, request.seed, request.stop, request.reasoning]
    shape = [request.tool_choice, request.output_schema, repr(request.web_search), repr(request.options)]
    model = f"{request.model.provider}/{request.model.id}"
    return hashlib.sha256(to_json([model, context.system_prompt, said, tools, sampling, shape]).encode()).hexdigest()


async def main() -> None:
    scripted = ScriptedModel(ScriptedReply("Oslo.", usage=Usage(12, 3)), prices=Prices(3, 15))
    model = Cached(sys.argv[1] if sys.argv[1:] else scripted, {})
    for _ in range(2):
        message = await complete(model, "What is the capital of Norway?")
        print(f"{message.error_message or message.text} ({message.usage.total_tokens} tokens)")


if __name__ == "__main__":
    anyio.run(main)
