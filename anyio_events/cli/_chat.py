"""``anyio-events chat``: a conversation on the harness.

The event loop has a thread of its own, so that the main thread can sit in ``input()`` and take Ctrl-C as Python does.
"""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import TypeVar

import attrs
from anyio.from_thread import BlockingPortal, start_blocking_portal

from .. import Client, ReplyError, get_model
from ..harness import AgentHarness, HarnessEvent, Session, SessionError
from ._terminal import Printer, UsageError, printable

T = TypeVar("T")

_HELP = "/model [VENDOR/ID [BASE_URL]], /compact [INSTRUCTIONS], /quit; Ctrl-C stops a reply and keeps it"
_RECAP = 4


def run(options: Namespace) -> int:
    if options.base_url and not options.model:
        raise UsageError("--base-url needs -m")
    if sys.stdin.isatty():
        with suppress(ImportError):
            import_module("readline")  # gives input() editing and history
    try:
        with start_blocking_portal(options.backend) as portal, ExitStack() as stack:
            session = Session()
            if options.session:
                session = stack.enter_context(portal.wrap_async_context_manager(Session.open(options.session)))
            harness = AgentHarness(
                get_model(options.model, base_url=options.base_url) if options.model else None,
                session=session,
                system_prompt=options.system,
                reasoning=options.reasoning,
                max_tokens=options.max_tokens,
                client=stack.enter_context(portal.wrap_async_context_manager(Client())),
            )
            stack.callback(portal.call, harness.wait_for_idle)
            stack.callback(portal.call, harness.abort)
            _Chat(portal, harness, Printer(sys.stdout)).converse()
    except ValueError as error:
        raise UsageError(error) from None
    except BrokenPipeError:
        raise
    except (SessionError, OSError) as error:
        print(f"anyio-events: {printable(str(error))}", file=sys.stderr)
        return 1
    return 0


@attrs.frozen
class _Chat:
    portal: BlockingPortal
    harness: AgentHarness
    printer: Printer

    def converse(self) -> None:
        self.harness.subscribe(self._show)
        self._recap()
        self._show_model()
        self.printer.note(_HELP)
        while (line := _read_line()) != "/quit":
            command, _, rest = line.partition(" ")
            if command == "/model":
                self._change_model(*rest.split(maxsplit=1))
            elif command == "/compact":
                self._compact(rest)
            elif command.startswith("/") and command[1:].isalpha():  # a path is a message
                self.printer.note(_HELP)
            elif line:
                self._stoppable(self.harness.prompt, line)

    def _stoppable(self, work: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Ctrl-C aborts the work. A second one, while it stops, ends the chat."""
        future = self.portal.start_task_soon(work, *arguments)
        try:
            return future.result()
        except KeyboardInterrupt:
            self.portal.call(self.harness.abort)
            return future.result()

    def _show(self, event: HarnessEvent) -> None:
        if event.type == "message_update" or event.type == "message_end":
            self.printer.show_agent_event(event)
        elif event.type == "session_compact":
            self.printer.note(f"compacted to about {self.harness.context_tokens} tokens")

    def _recap(self) -> None:
        if messages := self.harness.messages:
            self.printer.note(f"resumed, with {len(messages)} messages")
        for message in messages[-_RECAP:]:
            print(printable(f"> {message.text}" if message.role == "user" else message.text))

    def _show_model(self) -> None:
        self.printer.note(f"model: {self.harness.model.provider}/{self.harness.model.id}")

    def _change_model(self, name: str | None = None, base_url: str | None = None) -> None:
        if name is not None:
            current = self.harness.model
            if base_url is None and name.startswith(f"{current.provider}/"):
                usual = get_model(f"{current.provider}/{current.id}").base_url
                base_url = None if current.base_url == usual else current.base_url
            try:
                self.portal.call(self.harness.set_model, get_model(name, base_url=base_url))
            except ValueError as error:
                self.printer.note(str(error))
        self._show_model()

    def _compact(self, instructions: str) -> None:
        try:
            if self._stoppable(self.harness.compact, instructions or None) is None:
                self.printer.note("nothing was compacted")
        except ReplyError as error:
            self.printer.note(f"nothing was compacted: {error}")


def _read_line() -> str:
    try:
        return input("> ").strip()
    except KeyboardInterrupt:
        print()
        return ""
    except EOFError:
        print()
        return "/quit"
