"""Images and other files, as blocks of a message."""

import base64
import os
import re
from pathlib import Path, PurePosixPath
from typing import ClassVar, Literal, Self
from urllib.parse import unquote, urlsplit

import attrs

from ._frozen import replaced
from ._json import Encoded, encode_json, valid_text
from ._media import COMMON_IMAGES, HEAD_BYTES, plain_type, stated_type, type_of_bytes, type_of_file, type_of_name
from ._secrets import safe_url

_SLICE = 1 << 20
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def _to_base64(data: bytes | bytearray | memoryview) -> bytes:
    # The standard library takes several times as long.
    import pybase64

    return pybase64.b64encode(data)


def _from_any_base64(encoded: bytes) -> bytes:
    """Decode either alphabet, in lines or not, and padded or not. Raises ``ValueError``."""
    bare = b"".join(encoded.split()).rstrip(b"=")
    return base64.b64decode(bare.translate(_FROM_URL_SAFE) + b"=" * (-len(bare) % 4), validate=True)


def _image_data(data: str | bytes) -> str:
    if isinstance(data, bytes | bytearray | memoryview):
        return _to_base64(data).decode()
    if not isinstance(data, str):
        raise TypeError(f"ImageContent takes bytes or base64, not {type(data).__name__}; FileContent takes a Path")
    return data


@attrs.frozen(slots=False)
class ImageContent:
    """An image, given as bytes. For one at a URL or in a file, use :class:`FileContent`.

    Attributes:
        data: The image in base64. Given bytes, it encodes them.
        mime_type: For example ``image/png``. If the bytes show another type of image, the model is told that one.

    Raises:
        ValueError: ``data`` is a URL, or another kind of file.
    """

    type: ClassVar[Literal["image"]] = "image"
    data: str = attrs.field(converter=_image_data, repr=lambda data: f"<{len(data)} characters>")
    mime_type: str

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.mime_type, str):
            raise TypeError(f"mime_type must be a str, such as 'image/png', not {type(self.mime_type).__name__}")
        image_type(self)

    @property
    def size(self) -> int:
        """How many bytes it has."""
        return len(self.data) // 4 * 3 - self.data[-2:].count("=")


def image_type(image: ImageContent) -> str:
    """The type to tell a model. Raises ``ValueError`` if it isn't an image in base64."""
    start = image.data[:96]
    if not re.fullmatch(r"[A-Za-z0-9+/=_\s-]*", start, re.ASCII):
        raise ValueError("ImageContent takes an image's bytes or their base64; for a URL or a path, use FileContent")
    start = re.sub(r"[\s=]", "", start)
    found = type_of_bytes(_from_any_base64((start + "A" * (-len(start) % 4)).encode())) or ""
    if found in COMMON_IMAGES:
        return found
    kind = found if found.startswith(("application/pdf", "audio/", "video/")) else plain_type(image.mime_type)
    if not kind.startswith("image/"):
        raise ValueError(f"ImageContent is only for images, and this is {kind!r}; use FileContent")
    return kind


@attrs.frozen(init=False, slots=False)
class FileContent:
    """A file for the model to read: a PDF, text, audio, video or an image.

    Example::

        UserMessage([FileContent(Path("report.pdf")), "Summarise this."])

    The file is read and encoded here, once, so a server should make a very large one in a thread. A URL is passed on
    to the vendor, and is never fetched by this library.

    Args:
        source: Bytes, a ``Path``, or an http or https URL.
        mime_type: By default it comes from the bytes, or else from the name.
        name: What the model is told that the file is called. By default, the last part of the path or the URL.

    Attributes:
        mime_type: The file's type.
        name: Its name, if it has one.
        url: Its address, if it was given by one.
        file_id: Its id, if it was made by :meth:`from_id`.
        provider: The vendor that ``file_id`` belongs to.

    Raises:
        ValueError: A ``str`` is not such a URL, ``mime_type`` is not a MIME type, or nothing tells the type of what is
            at the URL.
        OSError: The ``Path`` can't be read.
    """

    type: ClassVar[Literal["file"]] = "file"
    mime_type: str
    name: str | None
    url: str | None = attrs.field(repr=lambda url: repr(url and safe_url(url)))
    file_id: str | None
    provider: str | None
    # Only the encoded form is kept, since every request and every store needs that one.
    _base64: bytes | None = attrs.field(repr=False, hash=False)

    def __init__(
        self, source: bytes | os.PathLike[str] | str, mime_type: str | None = None, name: str | None = None
    ) -> None:
        if isinstance(source, str):
            url = valid_text(source.strip())
            address = urlsplit(url)
            if address.scheme not in ("http", "https") or not address.hostname:
                raise ValueError("a str must be an http or https URL; give a file as a Path, and text as bytes")
            self._fill(mime_type, name, own_name=unquote(PurePosixPath(address.path).name), url=url)
        elif isinstance(source, os.PathLike):
            path = Path(source)
            self._fill(mime_type, name, own_name=path.name, encoded=_to_base64(path.read_bytes()))
        elif isinstance(source, bytes | bytearray | memoryview):
            self._fill(mime_type, name, encoded=_to_base64(source))
        else:
            raise TypeError(f"source must be bytes, a Path or a URL, not {type(source).__name__}")

    @classmethod
    def from_base64(cls, text: str | bytes, mime_type: str | None = None, name: str | None = None) -> Self:
        """A file whose bytes are in base64 already. Raises ``ValueError`` if ``text`` isn't that."""
        if not isinstance(text, str | bytes):
            raise TypeError(f"base64 must be a str or bytes, not {type(text).__name__}")
        encoded = text if isinstance(text, bytes) else text.encode("ascii", "replace")
        # In slices, since translate() allocates its whole input's length, and no other thread runs meanwhile.
        others = b"".join(encoded[at : at + _SLICE].translate(None, _ALPHABET) for at in range(0, len(encoded), _SLICE))
        if others not in (b"", b"=", b"==") or not encoded.endswith(others) or len(encoded) % 4:
            # It will go into requests unescaped, so anything but the standard form is decoded and encoded again.
            return cls(_from_any_base64(encoded), mime_type, name)
        file = cls.__new__(cls)
        file._fill(mime_type, name, encoded=encoded)
        return file

    @classmethod
    def from_id(cls, file_id: str, provider: str, mime_type: str | None = None, name: str | None = None) -> Self:
        """A file that you have uploaded to the vendor ``provider``, such as ``openai``. No other vendor is sent it."""
        if not (isinstance(file_id, str) and isinstance(provider, str) and file_id):
            raise ValueError("give the file's id and the name of its vendor, each as a str")
        file = cls.__new__(cls)
        file._fill(mime_type, name, file_id=file_id, provider=provider)
        return file

    def _fill(
        self,
        mime_type: str | None,
        name: str | None,
        *,
        own_name: str = "",
        url: str | None = None,
        file_id: str | None = None,
        provider: str | None = None,
        encoded: bytes | None = None,
    ) -> None:
        """``mime_type`` and ``name`` are as the caller gave them. ``own_name`` is the end of the path or the URL."""
        if not isinstance(name, str | None):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        name = valid_text(name or own_name) or None
        # A caller's name for the file, such as "The report", may not show its type.
        stated, by_name = stated_type(mime_type), type_of_name(name) or type_of_name(own_name)
        if encoded is not None:
            mime_type = type_of_file(base64.b64decode(encoded[: HEAD_BYTES // 3 * 4]), stated, by_name)
        elif (mime_type := stated or by_name) is None:
            raise ValueError("the file's type can't be told from its name; give mime_type, such as 'application/pdf'")
        self.__attrs_init__(mime_type, name, url, file_id, provider, encoded)

    @property
    def size(self) -> int | None:
        """How many bytes it has, or None for a URL or an id."""
        encoded = self._base64
        return None if encoded is None else len(encoded) // 4 * 3 - encoded[-2:].count(b"=")

    @property
    def data(self) -> bytes | None:
        """Its bytes, decoded at each read, or None for a URL or an id."""
        return None if self._base64 is None else base64.b64decode(self._base64)

    def text(self) -> str:
        """Its bytes as UTF-8 text. Raises ``ValueError`` if they aren't that."""
        return base64.b64decode(self._inline()).decode("utf-8-sig")

    def base64(self) -> Encoded:
        """For a provider: a value that ``encode_json`` writes as a string of the bytes in base64, with no copy."""
        return Encoded(b'"', self._inline(), b'"')

    def data_url(self) -> Encoded:
        """Like :meth:`base64`, as a ``data:`` URL."""
        return Encoded(encode_json(f"data:{self.mime_type};base64,")[:-1], self._inline(), b'"')

    def _inline(self) -> bytes:
        if self._base64 is None:
            raise ValueError("this file is given by a URL or an id, so its bytes aren't here")
        return self._base64


def unchecked_image(data: str, mime_type: str) -> ImageContent:
    """An image that may not be one. What was stored must open, and the history's repair then makes it a note."""
    return replaced(object.__new__(ImageContent), data=data, mime_type=mime_type)


def as_image(file: FileContent) -> ImageContent:
    return unchecked_image(file._inline().decode(), file.mime_type)


def describe(file: FileContent) -> str:
    """The file in a few words, for a note or an error. Its name is quoted, so it stays a name."""
    return f"{encode_json(file.name).decode()} ({file.mime_type})" if file.name else f"({file.mime_type})"
