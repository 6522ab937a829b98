"""Undo a reply's ``Content-Encoding``, a bounded amount at a time."""

import zlib

from anyio.lowlevel import checkpoint

from ._errors import HttpError
from ._reply import Reply

MAX_OUTPUT = 256 * 1024

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BARE_DEFLATE = -zlib.MAX_WBITS


def decompressed(reply: Reply) -> Reply:
    encoding = reply.headers.get("content-encoding", "").lower()
    return reply if encoding in ("", "identity") else _DecompressedReply(reply, encoding)


class _DecompressedReply(Reply):
    def __init__(self, reply: Reply, encoding: str) -> None:
        self.status, self.headers, self.forwarded_by = reply.status, reply.headers, reply.forwarded_by
        self._reply = reply
        self._encoding = encoding
        self._inflater: zlib._Decompress | None = None
        self._input = b""
        self._output_was_full = False

    @property
    def finished(self) -> bool:
        return self._reply.finished and not self._input and (self._inflater is None or self._inflater.eof)

    async def read(self) -> bytes:
        while True:
            if self._input or self._output_was_full:
                await checkpoint()
            else:
                self._input = await self._reply.read()
                if not self._input:
                    if self._inflater and not self._inflater.eof:
                        raise HttpError(f"the reply ended in the middle of its {self._encoding} data")
                    return b""
            if output := self._inflate():
                return output

    def _inflate(self) -> bytes:
        if self._inflater is None or self._inflater.eof:  # gzip may come in several members
            self._inflater = zlib.decompressobj(self._format())
        inflater = self._inflater
        try:
            output = inflater.decompress(self._input, MAX_OUTPUT)
        except zlib.error as error:
            raise HttpError(f"the reply is not valid {self._encoding} data: {error}", "protocol") from error
        self._input = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        self._output_was_full = len(output) == MAX_OUTPUT and not inflater.eof
        return output

    def _format(self) -> int:
        if self._encoding in ("gzip", "x-gzip"):
            return _GZIP_OR_ZLIB
        if self._encoding == "deflate":  # Some servers leave out the zlib header that this calls for.
            return _GZIP_OR_ZLIB if self._input[0] & 0x0F == zlib.DEFLATED else _BARE_DEFLATE
        raise HttpError(f"the reply has the unsupported content encoding {self._encoding[:40]!r}", "protocol")

    async def aclose(self) -> None:
        await self._reply.aclose()
