"""POST a request and stream its reply. Private to the client; knows nothing of models or events."""

from ._closing import run_to_the_end, unwind
from ._errors import HttpError
from ._http import Http
from ._reply import Reply

__all__ = ["Http", "HttpError", "Reply", "run_to_the_end", "unwind"]
