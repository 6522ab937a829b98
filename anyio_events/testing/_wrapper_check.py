"""Checks that a user's wrapper keeps the promises of a stream, however the model inside it ends or is stopped."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio
import attrs
from anyio.lowlevel import checkpoint

from ..client import stream
from ..llm import MessageWriter, Model, Request
from ._model import ScriptedModel
from ._protocol import check_protocol
from ._script import ScriptedReply
from ._stopping import AbortPoint

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def check_wrapper(
    wrap: Callable[[Model], Model],
    *,
    replies: "SearchStrategy[ScriptedReply] | None" = None,  # noqa: UP037 - or inspect.signature() would raise
    backend: str = "asyncio",
) -> None:
    """Check with Hypothesis, under its current settings, that a model made of another keeps our promises.

    The model inside gives generated replies, some of which fail, and the stream is stopped in every way, at any moment.

    - The events keep the six invariants, and no cancellation is swallowed.
    - The reply never ends in an ``internal`` failure.
    - If the reply has content, the tokens that the model inside reported are in its usage.
    - No task is left running after the block.

    Call it from a synchronous test, as in ``check_wrapper(lambda model: Cached(model, {}))``. It opens no socket.

    Args:
        wrap: Makes a new wrapper around the model that it is given.
        replies: By default, ``strategies.replies(failures=True)``.
        backend: ``asyncio`` or ``trio``.

    Raises:
        AssertionError: With the smallest example that Hypothesis found.
    """
    from . import strategies  # first, since it says what to install  # noqa: I001
    from hypothesis import HealthCheck, given, settings
    from hypothesis.strategies import none

    @settings(deadline=None, suppress_health_check=[HealthCheck.too_slow], report_multiple_bugs=False)
    @given(strategies.replies(failures=True) if replies is None else replies, none() | strategies.abort_points())
    def keeps_the_promises(reply: ScriptedReply, point: AbortPoint | None) -> None:
        anyio.run(_check, wrap, reply, point, backend=backend)

    keeps_the_promises()


async def _check(wrap: Callable[[Model], Model], reply: ScriptedReply, point: AbortPoint | None) -> None:
    writers: list[MessageWriter] = []

    class Paced(ScriptedModel):
        """Yields after each delta, so that a stop can come between any two."""

        async def generate(self, request: Request, writer: MessageWriter) -> None:
            writers.append(writer)
            writer.wait_for_reader = checkpoint
            await super().generate(request, writer)

    before = _running_tasks()
    model = wrap(Paced(attrs.evolve(reply, hang=False), repeat=True))
    if point is None:
        async with stream(model, "Hi", max_retries=0) as events:
            seen = [event async for event in events]
        check_protocol(seen, events.result_nowait())
    else:
        seen = await point.stop(stream, model, "Hi", max_retries=0)

    message = seen[-1].partial
    if message.failure and message.failure.kind == "internal":
        raise AssertionError(f"the wrapper has a bug: {message.error_message}")
    if writers and message.content and message.usage.total_tokens < writers[-1].partial.usage.total_tokens:
        raise AssertionError(f"usage was lost: the reply has {message.usage}, of {writers[-1].partial.usage}")
    if left := _running_tasks() - before:
        raise AssertionError(f"tasks are still running after the block: {sorted(str(name) for _, name in left)}")


def _running_tasks() -> set[tuple[int, str | None]]:
    return {(task.id, task.name) for task in anyio.get_running_tasks()}
