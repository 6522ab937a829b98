"""``anyio-events ask``: one reply."""

import json
import sys
from argparse import Namespace

import anyio

from .. import (
    AssistantMessageEvent,
    AssistantMessageEventStream,
    Context,
    UserMessage,
    WebSearch,
    get_model,
    stream_simple,
    to_json,
)
from ._files import attach
from ._terminal import Printer, UsageError


def run(options: Namespace) -> int:
    # Before the loop starts: asyncio would hold Ctrl-C back for as long as standard input stays open.
    try:
        model = get_model(options.model, base_url=options.base_url)
        files = [attach(name) for name in options.file]
        prompt = UserMessage([*files, sys.stdin.read() if options.prompt == "-" else options.prompt])
        context = Context([prompt], options.system, [WebSearch()] if options.search else [])
        events = stream_simple(model, context, reasoning=options.reasoning, max_tokens=options.max_tokens)
    except ValueError as error:
        raise UsageError(error) from None
    return anyio.run(_ask, events, options, backend=options.backend)


async def _ask(events: AssistantMessageEventStream, options: Namespace) -> int:
    printer = Printer(sys.stderr)

    def show(event: AssistantMessageEvent) -> None:
        if options.json:
            # As ASCII, since JSON itself leaves C1 controls unescaped.
            print(json.dumps(json.loads(to_json(event, snapshots=False))), flush=True)
        if not options.json or event.type == "error":
            printer.show(event)

    try:
        async with events:
            async for event in events:
                show(event)
    finally:
        # After Ctrl-C, what had arrived is still queued, and then the aborted event.
        with anyio.CancelScope(shield=True):
            async for event in events:
                show(event)
    return 1 if events.result_nowait().stop_reason in ("error", "aborted") else 0
