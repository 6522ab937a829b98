"""What every transport's reply offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from ._proxy import Proxy


class Reply(ABC):
    """A reply whose head has arrived. Its owner must call `aclose`.

    Attributes:
        status: The HTTP status code.
        headers: The headers, by lower-case name; the values of a repeated one are joined by commas.
        forwarded_by: The proxy that read the request, if one did. An error may then be the proxy's own, and may quote
            its credentials.
    """

    status: int
    headers: Mapping[str, str]
    forwarded_by: Proxy | None = None

    @abstractmethod
    async def read(self) -> bytes:
        """Return the next bytes of the body, decompressed, or ``b""`` at its clean end.

        Always a cancellation point. On httpx's own transports, cancelling a read ends the reply.

        Raises:
            HttpError: The body was cut or is malformed. What came before that is returned first.
        """

    async def read_into(self, take: Callable[[bytes], bool]) -> None:
        """Give ``take`` what each `read` would return, until it returns False, as it must for ``b""``.

        A transport may call it outside this task, and so spare the task a wake-up at every read.
        """
        while take(await self.read()):
            pass

    @property
    @abstractmethod
    def finished(self) -> bool:
        """Whether the whole body has been read and its end seen, so that closing keeps the connection."""

    @abstractmethod
    async def aclose(self) -> None:
        """Pool the connection if the reply is `finished`, or else close it. Cancelling can't prevent that."""
