"""A provider for Acme, a made-up vendor whose API streams text."""

import msgspec

from anyio_events import Model, Prices, ReplyError, TextContent
from anyio_events.provider import AssistantTurn, MessageWriter, Request, Vendor, Wire, WireRequest, payload_parser


def build(request: Request) -> WireRequest:
    if request.context.tools or request.output_schema is not None:
        raise ReplyError("Acme has no tools and no structured output", "invalid_request")
    messages = []
    for turn in request.turns():
        blocks = [block for part in getattr(turn, "results", [turn]) for block in part.content]
        text = "\n".join(block.text for block in blocks if isinstance(block, TextContent))
        messages.append({"from": "model" if isinstance(turn, AssistantTurn) else "user", "text": text})
    body = {"model": request.model.id, "system": request.context.system_prompt, "messages": messages}
    return WireRequest("/generate", {**body, "limit": request.max_tokens, "temperature": request.temperature})


class Event(msgspec.Struct):
    text: str | None = None
    stop: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None


parse = payload_parser(Event)


class Decoder:
    def __init__(self, writer: MessageWriter, request: Request) -> None:
        self.writer = writer

    def feed(self, name: bytes, payload: bytes) -> None:
        event = parse(payload)
        self.writer.text("answer", event.text)
        self.writer.set_usage(input=event.tokens_in, output=event.tokens_out)
        if event.stop:
            self.writer.set_stop_reason("length" if event.stop == "limit" else "stop", event.stop)
            self.writer.finish()


WIRE = Wire("acme-generate", build, Decoder)
MODELS = {"anvil": Model("anvil", WIRE.api, "acme", images=False, prices=Prices(input=1, output=4))}
VENDOR = Vendor("acme", WIRE.api, "https://acme.example", ("ACME_API_KEY",), key_required=True, models=lambda: MODELS)
