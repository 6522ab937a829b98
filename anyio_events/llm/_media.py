"""The MIME types of files, from their bytes and their names."""

import codecs
import re
from functools import cache, lru_cache
from pathlib import PurePosixPath

#: How many of a file's first bytes are looked at.
HEAD_BYTES = 3072

#: The images that every API with vision takes.
COMMON_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_MIME_TYPE = r"(?a)[\w!#$&^.+-]+/[\w!#$&^.+-]+"
_UNKNOWN = "application/octet-stream"
# The libraries and browsers have several names for some types. The values are the ones that vendors take.
_SPELLINGS = {
    "application/ogg": "audio/ogg",
    "audio/mp3": "audio/mpeg",
    "audio/vnd.wave": "audio/wav",
    "audio/wave": "audio/wav",
    "audio/x-aiff": "audio/aiff",
    "audio/x-flac": "audio/flac",
    "audio/x-m4a": "audio/mp4",
    "audio/x-wav": "audio/wav",
    "image/jpg": "image/jpeg",
}
_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/yaml", "/x-yaml", "/toml", "/javascript", "/sql", "/x-sh")
# The first bytes of these tell only the container (zip, OLE, MP4, WebM), which many types share.
_CONTAINERS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1aE\xdf\xa3")


def plain_type(mime_type: str) -> str:
    """A MIME type without its parameters, as vendors spell it."""
    bare = mime_type.partition(";")[0].strip().lower()
    return _SPELLINGS.get(bare, bare)


def stated_type(mime_type: object) -> str | None:
    """The type that a caller gave, if any. Raises ``ValueError`` for anything else, such as a file's name."""
    if mime_type in (None, ""):
        return None
    if isinstance(mime_type, str) and re.fullmatch(_MIME_TYPE, plain := plain_type(mime_type)):
        return plain
    raise ValueError(f"mime_type must be like 'application/pdf', not {mime_type!r:.80}; a file's name goes in name=")


def is_text(mime_type: str) -> bool:
    return mime_type.startswith("text/") or mime_type.endswith(_TEXT_ENDINGS)


@cache
def _pythons_extensions() -> dict[str, str]:
    """Without the system's table, so that a file has the same type on every machine."""
    import mimetypes

    return mimetypes.MimeTypes().types_map[True]


def type_of_name(name: str | None) -> str | None:
    suffix = PurePosixPath(name or "").suffix.lower()
    found = _pythons_extensions().get(suffix)
    return found and plain_type(found)


@lru_cache(maxsize=256)
def type_of_bytes(head: bytes) -> str | None:
    import puremagic

    # The library takes any MPEG frame for an MP3's. One whose layer is 0 is raw AAC.
    if re.match(rb"\xff[\xf0\xf1\xf8\xf9]", head[_id3_length(head) :]):
        return "audio/aac"
    try:
        matches = puremagic.magic_string(head)
    except puremagic.PureError, ValueError:
        return None
    # A negative offset is a signature at the end of a file, which ``head`` isn't.
    found = [plain_type(match.mime_type) for match in matches if match.mime_type and match.offset >= 0]
    # The library also knows obscure formats, whose signatures fit common files by chance: one claims most MP3s.
    common = set(map(plain_type, _pythons_extensions().values()))
    return next((kind for kind in found if kind in common), None)


def _id3_length(head: bytes) -> int:
    """The length of the tag with which MP3 and AAC files may start. Its size has seven bits to a byte."""
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))


def type_of_file(head: bytes, stated: str | None, by_name: str | None) -> str:
    """The stated type, or else what the bytes show. The name tells the kind of text, or what a container holds."""
    if stated is not None and stated != _UNKNOWN:  # Browsers and object stores say that of files they don't know.
        return stated
    by_bytes = type_of_bytes(head)
    # A PDF's signature may be anywhere in its first kilobyte.
    before, signature, _ = head[:1024].partition(b"%PDF-")
    if signature and (by_name == "application/pdf" or not before.strip(codecs.BOM_UTF8 + b" \t\r\n")):
        return "application/pdf"
    # A GIF's signature is letters, so a very short one may look like text.
    if _is_utf8(head) and (by_bytes != "image/gif" or is_text(by_name or "")):
        return by_name if by_name and is_text(by_name) else "text/plain"
    if by_name and (head.startswith(_CONTAINERS) or (head[4:8] == b"ftyp" and by_name.startswith("audio/"))):
        return by_name
    if by_name == "audio/aac" and _id3_length(head) > len(head) - 2:  # A tag with a picture hides the first frame.
        return by_name
    return by_bytes or by_name or _UNKNOWN


def _is_utf8(head: bytes) -> bool:
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
