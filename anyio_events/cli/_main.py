"""Arguments and exit codes."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from .._version import __version__
from ..llm import REASONING_LEVELS
from ._terminal import UsageError, printable

_INTERRUPTED = 130
_BROKEN_PIPE = 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="anyio-events", description="Stream LLM replies, on trio or asyncio.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="show streaming, an abort, an agent and an approval, with no key")
    ask = commands.add_parser("ask", help="stream one reply of a real model")
    chat = commands.add_parser("chat", help="talk to a model, in a session that can be resumed")
    models = commands.add_parser("models", help="list the catalogue's models, with limits and prices")

    for command in (ask, chat):
        command.add_argument("-m", "--model", required=command is ask, metavar="VENDOR/ID", help="see 'models'")
        command.add_argument("--base-url", metavar="URL", help="another address, as the vendor's own SDK takes it")
        command.add_argument("--system", metavar="TEXT", help="the system prompt")
        command.add_argument("--reasoning", choices=REASONING_LEVELS, help="how hard to think")
        command.add_argument("--max-tokens", type=int, metavar="N", help="the limit on a reply")
        command.add_argument("--search", action="store_true", help="let the model search the web, and list its sources")
    for command in (demo, ask, chat):
        command.add_argument("--backend", choices=["asyncio", "trio"], default="asyncio")
    ask.add_argument("--file", action="append", default=[], metavar="PATH", help="attach a file or a URL; repeatable")
    ask.add_argument("--json", action="store_true", help="print each event as a line of JSON")
    ask.add_argument("prompt", metavar="PROMPT", help="the prompt, or - to read it from standard input")
    chat.add_argument("--session", metavar="FILE", help="where to keep the conversation; resumed if it exists")
    chat.add_argument("--tools", action="store_true", help="let the model read files; you approve each one")
    models.add_argument("filter", nargs="?", default="", metavar="FILTER", help="a part of vendor/id")
    models.set_defaults(backend="asyncio")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Returns 0, 1 for a failed reply, 2 for a mistake in the arguments, or 130 after Ctrl-C."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if find_spec(options.backend) is None:
        parser.error("trio is not installed; install the extra 'trio'")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    command = import_module(f"._{options.command}", __package__)
    try:
        status: int = command.run(options)
    except UsageError as error:
        print(f"anyio-events: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return status
