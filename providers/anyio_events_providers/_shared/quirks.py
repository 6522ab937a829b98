"""Reading a model's quirks."""

import msgspec

from anyio_events import Model, ReplyError


def read_quirks[Q: msgspec.Struct](model: Model, shape: type[Q]) -> Q:
    """The quirks that ``shape`` declares. Other names are meant for other wires."""
    try:
        return msgspec.convert(model.quirks, shape)
    except msgspec.ValidationError as error:
        raise ReplyError(f"the quirks of {model.provider}/{model.id} are wrong: {error}", "invalid_request") from None
