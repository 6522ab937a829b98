"""A model that follows a script, in the caller's event loop."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar

import anyio
import attrs

from ..client import Call, InProcessModel
from ..llm import (
    AssistantContent,
    MessageWriter,
    ReplyError,
    Request,
    TextContent,
    ThinkingContent,
    ToolCall,
)
from ._script import ReplyLike, Script, ScriptedReply, as_reply, citations_of


class _ScriptError(ReplyError):
    """A function of the script raised ``error``."""

    def __init__(self, error: Exception) -> None:
        super().__init__(str(ReplyError.from_exception(error)), "internal")
        self.error = error


@attrs.frozen(init=False)
class ScriptedModel(InProcessModel):
    """A model that gives each request the next of ``replies``. It works wherever a :class:`Model` does.

    Example::

        model = ScriptedModel("Paris.", ScriptedReply("About two", failure="overloaded"))
        assert (await complete(model, "The capital of France?")).text == "Paris."

    It uses no sockets or threads, so it runs under trio's virtual clock. A request after the last reply ends in
    an ``error`` event that says so. It has retries and an idle timeout only if you pass ``max_retries=`` and
    ``idle_timeout=``. If a function raises, as a failed ``assert`` does, the reply fails, and the exception is raised
    on leaving the stream's block.

    Args:
        replies: Each is a ``str``, a content block, a list of those, a :class:`ScriptedReply`, or a function (sync or
            async) that takes the :class:`~anyio_events.provider.Request` and returns one of those.
        repeat: Start again after the last reply.
        model_fields: Fields of :class:`Model`, such as ``context_window`` or ``prices``.
    """

    default_settings: ClassVar[Mapping[str, Any]] = {"max_retries": 0, "idle_timeout": None}

    # A field, so that a copy made by attrs.evolve() goes on with the same script.
    _script: Script = attrs.field(alias="script", kw_only=True, repr=False)

    def __init__(
        self,
        *replies: ReplyLike | Callable[[Request], ReplyLike | Awaitable[ReplyLike]],
        repeat: bool = False,
        **model_fields: Any,
    ) -> None:
        script = Script([reply if callable(reply) else as_reply(reply) for reply in replies], repeat)
        defaults: dict[str, Any] = {"id": "scripted", "api": "scripted", "provider": "scripted", "script": script}
        self.__attrs_init__(**defaults | model_fields)

    @property
    def requests(self) -> list[Request]:
        """The requests so far, in order."""
        return self._script.requests

    async def answer(self, call: Call) -> None:
        """Write the next reply, and keep any exception of the script for the caller."""
        try:
            await self.generate(call.request, call.writer)
        except _ScriptError as failed:
            call.raise_later(failed.error)
            raise

    async def generate(self, request: Request, writer: MessageWriter) -> None:
        """Write the next reply."""
        try:
            reply = as_reply(await self._script.record(request)())
        except ReplyError:
            raise
        except Exception as error:
            raise _ScriptError(error) from error
        usage = reply.usage
        if usage:
            writer.set_usage(input=usage.input, cache_read=usage.cache_read, cache_write=usage.cache_write)
        for key, query in enumerate(reply.searches):
            writer.search(key, [query])
            await anyio.sleep(reply.delay)
            writer.search(key, done=True)
        writer.set_usage(searches=reply.billed_searches or None)
        for key, block in enumerate(reply.content):
            await _write_block(writer, key, block, reply)
        if usage:
            cost = usage.cost.total if usage.cost else None
            writer.set_usage(output=usage.output, reasoning=usage.reasoning, cost=cost)
        if reply.hang:
            await anyio.sleep_forever()
        if reply.failure:
            raise ReplyError(str(reply.failure), reply.failure.failure)
        writer.set_stop_reason(reply.stop_reason)
        writer.finish()


async def _write_block(writer: MessageWriter, key: int, block: AssistantContent, reply: ScriptedReply) -> None:
    match block:
        case TextContent():
            writer.start_text(key)
            write = writer.text
        case ThinkingContent():
            writer.start_thinking(key, redacted=block.redacted)
            write = writer.thinking
        case ToolCall():
            writer.start_tool_call(key, block.id, block.name)
            write = writer.arguments
    for delta in reply.deltas(block):
        if reply.delay:
            await anyio.sleep(reply.delay)
        write(key, delta)
        await writer.wait_for_reader()
    for citation in citations_of(block):
        writer.cite(key, citation)
    writer.sign(key, block.signature, block.replay)
    writer.end(key, cut=isinstance(block, ToolCall) and not block.complete)
