"""The servers' side of the five wires: a scripted reply, as each vendor would send it."""

from collections.abc import Iterator

from .._script import ReplyLike, ScriptedReply, as_reply
from . import anthropic, bedrock, google, openai_chat, openai_responses
from .shared import ERRORS, Encoder

ENCODERS: dict[str, Encoder] = {
    "anthropic-messages": anthropic.ENCODER,
    "openai-completions": openai_chat.ENCODER,
    "openai-responses": openai_responses.ENCODER,
    "google-generative-ai": google.ENCODER,
    "bedrock-converse-stream": bedrock.ENCODER,
}
NOT_FROM_A_SERVER = ("internal", "invalid_output")


def get_encoder(api: str) -> Encoder:
    if api not in ENCODERS:
        raise ValueError(f"api must be one of {', '.join(ENCODERS)}, not {api!r}")
    return ENCODERS[api]


def encode_reply(api: str, reply: ReplyLike) -> list[bytes]:
    """The body that a server of ``api`` would send for ``reply``, one event in each item.

    A reply that hangs, or whose failure is ``truncated`` or ``network``, just stops after its content. What a wire
    can't say is left out: Chat Completions has no signatures, Google's API has no incomplete calls, Bedrock has no
    searches, and only Anthropic and Bedrock cite documents.

    Raises:
        ValueError: The API is unknown, or the reply's failure is one that no server can cause, such as ``internal``.
    """
    return list(map(bytes, encode(get_encoder(api), as_reply(reply))))


def encode(encoder: Encoder, reply: ScriptedReply) -> Iterator[bytes]:
    error = reply.failure
    kind = error and (error.failure.kind if error.failure else "internal")
    if kind in NOT_FROM_A_SERVER:
        raise ValueError(f"a server can't cause an {kind!r} failure; script another kind, such as 'server'")
    if kind == "content_filter":
        yield from encoder.events(reply, "content_filter")
    elif kind or reply.hang:
        yield from encoder.events(reply, None)
        if kind == "protocol":
            yield encoder.garbage
        elif kind is not None and kind in ERRORS:
            yield encoder.error(ERRORS[kind], ERRORS[kind].words + str(error))
    else:
        has_calls = any(block.type == "toolCall" for block in reply.content)
        yield from encoder.events(reply, "toolUse" if has_calls and reply.stop_reason == "stop" else reply.stop_reason)
