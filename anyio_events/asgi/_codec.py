"""Events to JSON objects and back, one at a time, for a transport other than server-sent events."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..forms import Forms, ReplyRebuilder, RunRebuilder, Secret
from ..llm import ReplyError
from ._protocols import ChatRequest, ProtocolName, Subject, protocol_named


class EventEncoder:
    """Turns the events of one reply or run, in order, into the JSON objects that a client gets.

    It hides what :class:`EventStreamResponse` hides, and takes the same arguments.

    Example::

        encoder = EventEncoder("vercel")
        async for event in events:
            for frame in encoder.encode(event):
                await websocket.send_json(frame)
    """

    def __init__(
        self,
        protocol: ProtocolName = "pi",
        *,
        request: ChatRequest | None = None,
        reveal: Collection[Secret] = (),
        custom: Callable[[Any], Mapping[str, Any] | None] | None = None,
    ) -> None:
        subject = Subject() if request is None else Subject.of(request)
        self._forms = Forms(reveal, custom)
        self._translator = protocol_named(protocol).translator(subject)

    def encode(self, event: object) -> list[Mapping[str, Any]]:
        """The objects for ``event``. There may be none, or several."""
        form = self._forms.of(event)
        return [] if form is None else self._translator.feed(form)

    def translate(self, data: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Like :meth:`encode`, for an event that is in our own protocol already, as the ``data`` in a run's log is."""
        return self._translator.feed(data)

    def finish(self, *, failed: bool = False) -> list[Mapping[str, Any]]:
        """The protocol's ending, for a stream of your own events. After a terminal event of ours, there is nothing."""
        return self._translator.finish(failed=failed)


class EventDecoder:
    """Turns the JSON objects of our own protocol back into the events of one reply or run, with their snapshots.

    Example::

        decoder = EventDecoder()
        while not decoder.ended:
            for event in decoder.decode(await websocket.receive_json()):
                print(event.type)
    """

    def __init__(self) -> None:
        self._events: list[Any] = []
        self._rebuilder: ReplyRebuilder | RunRebuilder | None = None

    @property
    def ended(self) -> bool:
        """Whether the terminal event has been given."""
        return self._rebuilder is not None and self._rebuilder.over

    def decode(self, data: Mapping[str, Any]) -> list[Any]:
        """The events that ``data`` stands for. There are none for one from ``custom=``, or after the end.

        Raises:
            ValueError: It is malformed, or out of place.
        """
        try:
            if self._rebuilder is None and data["type"] in ("start", "agent_start"):
                self._rebuilder = (ReplyRebuilder if data["type"] == "start" else RunRebuilder)(self._events.append)
            if self._rebuilder is not None and not self.ended:
                self._rebuilder.feed(data)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"this is not one of our events ({error!r})") from None
        return self._taken()

    def cut(self) -> list[Any]:
        """The events that end a stream whose connection broke: a ``network`` failure, with all that arrived."""
        if self._rebuilder is not None and not self.ended:
            self._rebuilder.cut(ReplyError("the connection broke before the terminal event", "network"))
        return self._taken()

    def _taken(self) -> list[Any]:
        events = self._events.copy()
        self._events.clear()
        return events
