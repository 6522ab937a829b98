"""POST a request and stream its reply. Private to the client; knows nothing of models or events."""

from ._closing import unwind
from ._errors import HttpError
from ._http import CONNECT_TIMEOUT, Http
from ._reply import Reply

__all__ = ["CONNECT_TIMEOUT", "Http", "HttpError", "Reply", "unwind"]
