"""The seam through which every model writes its reply, be it behind HTTP, a script, a socket or other models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Unpack

import attrs

from ..llm import AssistantMessage, Context, MessageWriter, Model, Request
from ._settings import AnySettings
from ._transforms import TextTransform


class Call(ABC):
    """One model's part in one reply. :meth:`InProcessModel.answer` gets it.

    The model either writes the reply with :attr:`writer`, or lets another write it with :meth:`forward`. It may
    change its mind until the reply :attr:`has_content`.

    Attributes:
        request: What is asked of this model.
        order: A number that is higher for each reply that is asked for later, for models that keep a queue.
    """

    request: Request
    order: int

    @property
    @abstractmethod
    def writer(self) -> MessageWriter:
        """Writes this attempt's reply. Await its ``wait_for_reader()`` between pieces, and ``finish()`` it."""

    @property
    @abstractmethod
    def has_content(self) -> bool:
        """Whether the reader has been given any content. From then on, no other attempt or model can take over."""

    @property
    @abstractmethod
    def headers(self) -> dict[str, str]:
        """The ``headers=`` that were given for this model, with lower-case names."""

    @abstractmethod
    async def api_key(self, *variables: str) -> str | None:
        """The key that was given for this model, or else the first of the environment ``variables`` that is set.

        The key is removed from any error that the reply ends in.
        """

    @abstractmethod
    async def forward(
        self,
        model: Model | str,
        context: Context | None = None,
        *,
        transform: Callable[[], TextTransform] | None = None,
        **settings: Unpack[AnySettings],
    ) -> AssistantMessage:
        """Let ``model`` write the reply, with its own key, retries and idle timeout. Returns its message.

        Its events go straight to the reader, all but the terminal one. That is sent when ``answer`` returns, so
        ``answer`` can still raise :class:`~anyio_events.ReplyError`, or forward again if there is no content.

        Args:
            model: Who is to answer.
            context: What it is given, in place of this request's context.
            transform: Makes a :class:`TextTransform` for each block of text.
            settings: Override the caller's settings.
        """

    @abstractmethod
    def replay(self, message: AssistantMessage) -> None:
        """Give a message that finished earlier as the reply, as a cache does. It has no usage, and costs nothing."""

    @abstractmethod
    def alive(self) -> None:
        """Restart the idle timeout, say for a ping. Writing content restarts it too."""

    @abstractmethod
    def waiting(self) -> AbstractContextManager[None]:
        """Use as ``with call.waiting():`` around a wait that the idle timeout should not count, such as a queue."""

    @abstractmethod
    def raise_later(self, error: Exception) -> None:
        """Raise ``error`` when the caller leaves the stream's block. It is for bugs that an event would hide."""


@attrs.frozen
class InProcessModel(Model):
    """The base of models that you write in Python. Override :meth:`generate`, or :meth:`answer` if you need more.

    Either is cancelled when the stream is aborted, or has been silent for ``idle_timeout``. If it raises a transient
    :class:`~anyio_events.ReplyError` before any content, it is called again, up to ``max_retries`` times::

        class Echo(InProcessModel):
            async def generate(self, request, writer):
                writer.text(0, request.context.messages[-1].text)
                writer.finish()


        await complete(Echo("echo", "echo", "local"), "Hello")

    Attributes:
        default_settings: Settings that hold for this class of model where the caller gives none.
    """

    default_settings: ClassVar[Mapping[str, Any]] = {}

    @property
    def wrapped(self) -> tuple[Model, ...]:
        """The models that this one forwards to. ``api_key=`` and ``headers=`` are meant for the first."""
        return ()

    async def answer(self, call: Call) -> None:
        """Make one attempt at the reply, with a key or with other models. By default, it calls :meth:`generate`."""
        await self.generate(call.request, call.writer)

    async def generate(self, request: Request, writer: MessageWriter) -> None:
        """Write the reply, and call ``writer.finish()``, or raise :class:`~anyio_events.ReplyError`.

        Await ``writer.wait_for_reader()`` between pieces.
        """
        raise NotImplementedError(f"{type(self).__name__} must override generate() or answer()")


def members(model: Model) -> list[Model]:
    """The models inside ``model`` that write replies themselves, in order. A plain model is its own only member."""
    if isinstance(model, InProcessModel) and model.wrapped:
        return [member for inner in model.wrapped for member in members(inner)]
    return [model]
