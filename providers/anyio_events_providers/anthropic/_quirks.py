"""How a model differs from the plain Messages API."""

from __future__ import annotations

from .._shared.claude import ClaudeQuirks


class Quirks(ClaudeQuirks, frozen=True, kw_only=True):
    """The names that this wire reads from ``Model.quirks``, besides those of :class:`ClaudeQuirks`.

    The defaults suit compatible servers, and Claude up to 4.5.
    """

    #: Whether ``cache_control`` is accepted.
    cache_markers: bool = True
    #: Whether to ask for a call's arguments as they are written, not in bursts. True on Anthropic's own API.
    eager_input_streaming: bool = False
    #: Whether the model carries on a last message of the assistant's. If not, it is told to continue. Models with
    #: adaptive thinking never do, whatever this says.
    prefill: bool = True
