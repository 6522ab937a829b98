"""Joins the fragments of tool calls, whose indexes and ids can't be trusted."""

import attrs

from anyio_events.provider import MessageWriter, encode_json

from .._shared.openai.arguments import Arguments
from ._payloads import CallFragment, Function

_NO_FUNCTION = Function()


@attrs.define(eq=False)
class _Call:
    """One call, which is also its block's key."""

    index: int | None
    id: str
    arguments: Arguments = attrs.field(init=False)
    name: str | None = None
    early: list[str] = attrs.Factory(list)  # arguments that came before the name
    fragments: int = 0


class Calls:
    """A name with a new id or index opens a call, and nameless fragments continue one."""

    def __init__(self, writer: MessageWriter) -> None:
        self._writer = writer
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    @property
    def has_begun(self) -> bool:
        return bool(self._calls)

    def extend(self, fragment: CallFragment) -> bool:
        """Take a fragment if it is only more text for a call that has begun, as nearly all are. Else, use ``feed``."""
        function, call = fragment.function, self._by_index.get(fragment.index)
        if call is None or call.name is None or function is None or fragment.index is None:
            return False
        if fragment.id or function.name or fragment.extra_content or not isinstance(function.arguments, str):
            return False
        call.fragments += 1
        call.arguments.add(function.arguments)
        return True

    def feed(self, fragment: CallFragment) -> None:
        function = fragment.function or _NO_FUNCTION
        index, id, name, arguments = fragment.index, str(fragment.id or ""), function.name, function.arguments or ""
        if not isinstance(arguments, str):
            arguments = encode_json(arguments).decode()

        call = self._continued(index, id, name, arguments)
        if call is None:
            self._end_latest_if_whole()
            self._calls.append(call := _Call(index, id))
            call.arguments = Arguments(self._writer, call)
        self._by_index[index] = call
        if id:
            call.id = call.id or id
            self._by_id[id] = call

        call.fragments += 1
        if call.name is not None:
            call.arguments.add(arguments)
        else:
            call.early.append(arguments)
            if name:
                self._start(call, name)
        if fragment.extra_content:
            self._writer.sign(call, replay={"extra_content": fragment.extra_content})

    def close(self) -> None:
        """No more will come. Keep what was held back, and arguments whose name never came."""
        for call in self._calls:
            if call.name is None and any(call.early):
                self._start(call, "")
        self.flush()
        self._end_latest_if_whole()

    def flush(self) -> None:
        for call in self._calls:
            call.arguments.flush()

    def _end_latest_if_whole(self) -> None:
        """Calls may be interleaved, so only whole arguments show that one is over before the reply is."""
        if self._calls and self._is_whole(latest := self._calls[-1]):
            latest.arguments.flush()
            if self._is_whole(latest):
                self._writer.end(latest)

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
        if id or not arguments.startswith("{") or not self._is_whole(call):
            return call
        # Two calls may be alike, but then they come alike: both without an id, and in one piece.
        return call if (call.id or call.fragments > 1) and call.arguments.repeated_by(arguments) else None

    def _start(self, call: _Call, name: str) -> None:
        call.name = name
        self._writer.start_tool_call(call, call.id, name)
        for fragment in call.early:
            call.arguments.add(fragment)

    def _is_whole(self, call: _Call) -> bool:
        return call.arguments.whole() is not None
