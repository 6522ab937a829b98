"""Joins the fragments of tool calls, whose indexes and ids can't be trusted."""

from __future__ import annotations

import attrs

from anyio_events.provider import MessageWriter, encode_json, payload_parser

from ._payloads import CallFragment, Function

_parse_object = payload_parser(dict)
_NO_FUNCTION = Function()


@attrs.define(eq=False)
class _Call:
    """One call, which is also its block's key."""

    index: int | None
    id: str
    name: str | None = None
    early: list[str] = attrs.Factory(list)  # arguments that came before the name
    ends_in_brace: bool = False


class Calls:
    """A name with a new id or index opens a call, and nameless fragments continue one."""

    def __init__(self, writer: MessageWriter) -> None:
        self._writer = writer
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def feed(self, fragment: CallFragment) -> None:
        function = fragment.function or _NO_FUNCTION
        index, id, name, arguments = fragment.index, str(fragment.id or ""), function.name, function.arguments or ""
        if not isinstance(arguments, str):
            arguments = encode_json(arguments).decode()

        call = self._continued(index, id, name, arguments)
        if call is None:
            self.end_latest_if_whole()
            self._calls.append(call := _Call(index, id))
        self._by_index[index] = call
        if id:
            call.id = call.id or id
            self._by_id[id] = call

        if call.name is not None:
            self._writer.arguments(call, arguments)
        else:
            call.early.append(arguments)
            if name:
                self._start(call, name)
        if tail := arguments.rstrip():
            call.ends_in_brace = tail.endswith("}")
        if fragment.extra_content:
            self._writer.sign(call, replay={"extra_content": fragment.extra_content})

    def end_latest_if_whole(self) -> None:
        """Calls may be interleaved, so only whole arguments show that one is over before the reply is."""
        if self._calls and self._is_whole(self._calls[-1]):
            self._writer.end(self._calls[-1])

    def start_nameless(self) -> None:
        """Keep arguments whose name never came."""
        for call in self._calls:
            if call.name is None and any(call.early):
                self._start(call, "")

    def _continued(self, index: int | None, id: str, name: str | None, arguments: str) -> _Call | None:
        latest = self._calls[-1] if self._calls else None
        call = self._by_id.get(id)
        if call is None or index not in (None, call.index):
            call = latest if index is None else self._by_index.get(index)
        if not name:
            return call or (latest if latest and arguments and not self._is_whole(latest) else None)
        if call is None or call.name is None:
            return call
        if name != call.name or (id and id != call.id):
            return None
        # The same name again: a server that repeats it in every fragment, or a second call that nothing tells apart.
        return None if not id and arguments.startswith("{") and self._is_whole(call) else call

    def _start(self, call: _Call, name: str) -> None:
        call.name = name
        self._writer.start_tool_call(call, call.id, name)
        self._writer.arguments(call, "".join(call.early))

    def _is_whole(self, call: _Call) -> bool:
        if not call.ends_in_brace:
            return False
        try:
            _parse_object(self._writer.written(call).encode())
        except ValueError:
            call.ends_in_brace = False
        return call.ends_in_brace
