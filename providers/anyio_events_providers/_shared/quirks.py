"""Reading a model's quirks."""

from __future__ import annotations

from typing import TypeVar

import msgspec

from anyio_events import Model, ReplyError

Q = TypeVar("Q", bound=msgspec.Struct)


def read_quirks(model: Model, shape: type[Q]) -> Q:
    """The quirks that ``shape`` declares. Other names are meant for other wires."""
    try:
        return msgspec.convert(model.quirks, shape)
    except msgspec.ValidationError as error:
        raise ReplyError(f"the quirks of {model.provider}/{model.id} are wrong: {error}", "invalid_request") from None
