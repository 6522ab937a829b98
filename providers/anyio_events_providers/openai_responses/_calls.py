"""The output items that call the caller's tools."""

import json
from collections.abc import Sequence
from typing import Any

from anyio_events import Tool
from anyio_events.provider import MessageWriter, encode_json

from .._shared.openai.arguments import Arguments
from ._items import Streamed, present
from ._quirks import Quirks
from ._tools import input_name, native


class Call(Streamed):
    def __init__(self, writer: MessageWriter, kind: str) -> None:
        super().__init__(writer, kind)
        self._early: list[str] | None = []  # arguments that came before the name; None once it has
        self._arguments = Arguments(writer, self)
        writer.before_end(self._arguments.flush)

    def write(self, delta: str) -> None:
        self._arguments.write(delta)

    def add(self, delta: str) -> None:
        if self._early is None:
            self._arguments.add(delta)
        else:
            self._early.append(delta)

    def part(self, index: object, text: str, *, finished: bool) -> None:
        if self._early is None:
            super().part(index, text, finished=finished)
        elif text:
            self._early = [text]

    def open(self, data: dict[str, Any]) -> None:
        if data.get("name"):
            self._update(data)

    def close(self, data: dict[str, Any]) -> None:
        self._update(data)
        self._arguments.flush()
        self._writer.end(self, cut=data.get("status") == "incomplete")

    def _update(self, data: dict[str, Any]) -> None:
        if (early := self._early) is not None:
            self._early = None
            self._writer.start_tool_call(self, str(data.get("call_id") or ""), str(data.get("name") or ""))
            for delta in early:
                self.add(delta)
        self._writer.sign(self, replay=present(data, "id", "namespace", "caller"))
        arguments = data.get("arguments")
        finished = self.done and data.get("status") != "in_progress"
        if arguments and (arguments != "{}" or finished):  # until then, "{}" is only a placeholder
            self._catch_up(arguments if isinstance(arguments, str) else encode_json(arguments).decode())


class TextCall(Streamed):
    """A call of a custom tool or of ``apply_patch``, whose text is written as one string of JSON arguments.

    A custom tool's arguments are ``{parameter: text}``, and those of ``apply_patch`` are its operation, in which the
    text is the ``diff``. Text doesn't show where it was cut, as JSON does. So the object is closed only once the call
    is known to be whole: its status says so, another item follows it, or the reply completes.
    """

    def __init__(self, writer: MessageWriter, kind: str, tools: Sequence[Tool], quirks: Quirks) -> None:
        super().__init__(writer, kind)
        wanted = "apply_patch" if kind == "apply_patch_call" else "custom"
        self._tools = {tool.name: tool for tool in tools if native(tool, quirks).get("type") == wanted}
        self._field = "diff"
        self._written: set[str] | None = None  # the names of the arguments so far, once the call has started
        self._text: list[str] = []
        self._unconfirmed = False  # it is done, and only the closing brace is missing

    def write(self, delta: str) -> None:
        if self._written is None or not delta:  # text that comes before the call is told again when that is done
            return
        if not self._text:
            self._begin(self._field, '"')
        self._text.append(delta)
        # Unlike encode_json, this leaves half a surrogate pair for the writer to join to its other half.
        self._writer.arguments(self, json.dumps(delta, ensure_ascii=False)[1:-1])

    def part(self, index: object, text: str, *, finished: bool) -> None:
        """The finished item has the same text."""

    def open(self, data: dict[str, Any]) -> None:
        if self._written is not None:
            return
        self._written = set()
        name = next(iter(self._tools), "apply_patch")
        if self.kind == "custom_tool_call":
            name = str(data.get("name") or "")
            self._field = input_name(self._tools[name]) if name in self._tools else "input"
        self._writer.start_tool_call(self, str(data.get("call_id") or ""), name)
        self._add_arguments(
            {name: value for name, value in self._arguments(data).items() if name != self._field and value}
        )

    def close(self, data: dict[str, Any]) -> None:
        self.open(data)
        arguments, cut = self._arguments(data), data.get("status") == "incomplete"
        if self._text:
            streamed = "".join(self._text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            text = str(arguments.get(self._field) or streamed)
            cut = cut or not text.startswith(streamed)
            self.write(text[len(streamed) :] if text.startswith(streamed) else "")
            self._writer.arguments(self, '"')
        self._add_arguments(arguments)
        self._writer.sign(self, replay={"type": self.kind, **present(data, "id", "namespace", "caller")})
        self._unconfirmed = not cut
        if cut:
            self._writer.end(self, cut=True)
        elif data.get("status") == "completed":
            self.confirm()

    def confirm(self) -> None:
        if self._unconfirmed:
            self._unconfirmed = False
            self._writer.arguments(self, "}")
            self._writer.end(self)

    def _arguments(self, data: dict[str, Any]) -> dict[str, Any]:
        if self.kind == "custom_tool_call":
            return {self._field: data.get("input") or ""}
        return operation if isinstance(operation := data.get("operation"), dict) else {}

    def _add_arguments(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name not in (self._written or ()):
                self._begin(name, encode_json(value).decode())

    def _begin(self, name: str, value: str) -> None:
        assert self._written is not None
        self._writer.arguments(self, f"{',' if self._written else '{'}{encode_json(name).decode()}:{value}")
        self._written.add(name)
