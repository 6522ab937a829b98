"""``anyio-events chat``: a conversation on the harness.

The event loop has a thread of its own, so that the main thread can sit in ``input()`` and take Ctrl-C as Python does.
"""

import json
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from importlib import import_module

import attrs
from anyio.from_thread import BlockingPortal, start_blocking_portal

from .. import Client, FileContent, ReplyError, ToolCall, WebSearch, get_model
from ..agent import AgentEvent, Approve, Deny, ToolError, tool
from ..client import has_own_address
from ..harness import AgentHarness, HarnessEvent, Session, SessionError
from ._files import load_file
from ._terminal import Printer, UsageError, printable

_HELP = "/model [VENDOR/ID [BASE_URL]], /compact [INSTRUCTIONS], /quit; Ctrl-C stops a reply and keeps it"
_RECAP = 4


@tool(needs_approval=True)
def read_file(path: str) -> FileContent:
    """Read a file on the user's computer: text, a PDF or an image. The user is asked first."""
    try:
        return load_file(path)
    except ValueError as error:
        raise ToolError(str(error)) from None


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
                tools=[*([read_file] if options.tools else []), *([WebSearch()] if options.search else [])],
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
        while self._ask_for_approvals() and (line := _read_line("> ")) != "/quit":
            command, _, rest = line.partition(" ")
            if command == "/model":
                self._change_model(*rest.split(maxsplit=1))
            elif command == "/compact":
                self._compact(rest)
            elif command.startswith("/") and command[1:].isalpha():  # a path is a message
                self.printer.note(_HELP)
            elif line:
                self._stoppable(self.harness.prompt, line)

    def _ask_for_approvals(self) -> bool:
        """Returns False if the user leaves instead. The calls then await in the session, until it is resumed."""
        while calls := self.harness.awaiting:
            decisions = []
            for call in calls:
                if (decision := self._decide(call)) is None:
                    return False
                decisions.append(decision)
            self._stoppable(self.harness.prompt, decisions)
        return True

    def _decide(self, call: ToolCall) -> Approve | Deny | None:
        if not (call.name == read_file.name and read_file in self.harness.tools):
            self.printer.note(f"{call.name} awaits, and this chat has no such tool; Enter denies it, /quit leaves it")
            return None if _read_line("? ") == "/quit" else Deny(call.id)
        # As JSON in ASCII, so that no character of a path can hide or pass for another.
        answer = _read_line(f"Allow {call.name} {json.dumps(call.arguments)}? [y/N, or a reason] ")
        if answer.lower() in ("y", "yes"):
            return Approve(call.id)
        return None if answer == "/quit" else Deny(call.id, None if answer.lower() in ("", "n", "no") else answer)

    def _stoppable[T](self, work: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Ctrl-C aborts the work. A second one, while it stops, ends the chat."""
        future = self.portal.start_task_soon(work, *arguments)
        try:
            return future.result()
        except KeyboardInterrupt:
            self.portal.call(self.harness.abort)
            return future.result()

    def _show(self, event: HarnessEvent) -> None:
        if event.type == "session_compact":
            self.printer.note(f"compacted to about {self.harness.context_tokens} tokens")
        elif isinstance(event, AgentEvent):
            self.printer.show_agent_event(event)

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
                base_url = current.base_url if has_own_address(current) else None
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


def _read_line(prompt: str) -> str:
    try:
        return input(prompt).strip()
    except KeyboardInterrupt:
        print()
        return ""
    except EOFError:
        print()
        return "/quit"
