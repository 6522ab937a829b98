"""How a model differs from the plain Messages API."""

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
    #: Whether the model's id goes in the path instead of the body, as Vertex AI has it.
    model_in_path: bool = False
    #: Whether a file can be given by its URL or its id. False on Vertex AI.
    file_urls: bool = True
    #: The size of the largest image. The default is 10 MiB in base64, and Vertex AI takes half of that.
    max_image_bytes: int = 7_864_320
    #: Whether the server has Anthropic's web search. False on local servers.
    claude_web_search: bool = True
