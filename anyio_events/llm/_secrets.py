"""Keeps keys and passwords out of errors, logs, reprs and sessions."""

import base64
import html
import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote, unquote_plus

_REDACTED = "[redacted]"
_SECRET_NAME = "(?i)auth|key|token|secret|cookie|pass|credential|signature|^sig$|^code$"
# Anything shorter is removed only as a whole word, so that a placeholder such as "x" doesn't eat other words.
_LONG_ENOUGH = 8
# Long errors are cut before they get here, perhaps in the middle of a secret. So this much of its start is removed too.
_TELLING_START = 16


def safe_url(url: str) -> str:
    """``url`` without its user name, password, query and fragment."""
    scheme, slashes, rest = url.partition("//")
    before, _, address = rest.rpartition("@")
    if re.search("[/?#]", before):
        # Either a password holds one of these, or a path or query holds "@". Neither half is safe to show.
        return scheme + slashes + _REDACTED
    return re.split("[?#]", scheme + slashes + address, maxsplit=1)[0]


class Secrets:
    """The secrets that a reply was asked with. Servers quote them back in their errors, often encoded.

    Adding is cheap, since most replies succeed: the work is done by :meth:`remove`.
    """

    def __init__(self) -> None:
        self._added: list[tuple[str | None, str | None, Mapping[str, str | None]]] = []

    def add(
        self, *, key: str | None = None, url: str | None = None, headers: Mapping[str, str | None] | None = None
    ) -> None:
        """Remember a key, the credentials in an address, and the headers whose names suggest a secret."""
        self._added.append((key, url, headers or {}))

    def remove(self, text: str) -> str:
        """``text`` with ``[redacted]`` in place of each secret."""
        forms = {form for secret in self._secrets() for form in _forms(secret.strip()) if form}
        longest_first = sorted(forms, key=len, reverse=True)
        cut_short = [rf"{re.escape(form[:_TELLING_START])}\S*" for form in longest_first if len(form) > _TELLING_START]
        return re.sub("|".join([*map(_pattern, longest_first), *cut_short]), _REDACTED, text) if forms else text

    def _secrets(self) -> Iterator[str]:
        for key, url, headers in self._added:
            if key:
                yield from (key, key.strip("\"'"))
            if url:
                yield from _in_url(url)
            for name, value in headers.items():
                if value and re.search(_SECRET_NAME, name):
                    yield re.sub(r"(?i)^(bearer|basic|token) ", "", value)


def _pattern(form: str) -> str:
    pattern = f"(?i:{re.escape(form)})" if "%" in form else re.escape(form)  # Percent-encoding may be in either case.
    return pattern if len(form) >= _LONG_ENOUGH else rf"(?<![\w-]){pattern}(?![\w-])"


def _in_url(url: str) -> Iterator[str]:
    rest = url.partition("//")[2]
    user, colon, password = rest.rpartition("@")[0].partition(":")
    if user or password:
        # Without a password, the user name is the token.
        yield password if colon else user
        yield base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode(errors="replace")).decode()
    for parameter in re.split("[?&#]", rest)[1:]:
        name, equals, value = parameter.partition("=")
        value = value if equals else name
        if re.search(_SECRET_NAME, name) or (len(value) >= _LONG_ENOUGH and "version" not in name.lower()):
            yield value


def _forms(secret: str) -> Iterator[str]:
    """The ways in which a server may write ``secret``: as sent or decoded, in a URL, in JSON or in HTML."""
    for plain in {secret, unquote(secret), unquote_plus(secret)}:
        in_json = json.dumps(plain)[1:-1]
        raw = plain.encode(errors="replace")
        yield from (plain, in_json, in_json.replace("/", "\\/"), html.escape(plain))
        yield from (quote(raw), quote(raw, safe=""), quote_plus(raw))
        if len(plain) >= _LONG_ENOUGH:
            yield base64.b64encode(raw).decode()
