"""How servers and models differ from the plain Responses API."""

from .._shared.openai.quirks import CommonQuirks, SearchForm


class Quirks(CommonQuirks, frozen=True, kw_only=True):
    """What ``Model.quirks`` may hold for this wire, with those of ``_shared/openai/quirks.py``."""

    # Four common quirks have other defaults here.
    call_ids: str = "[a-zA-Z0-9_-]{1,64}"
    store: bool = True
    prompt_cache_key: bool = True
    web_search: SearchForm | None = "openai"

    #: Whether it takes ``max_output_tokens``.
    max_output_tokens: bool = True
    #: Whether a summary is asked for along with an effort. If it is refused, the request goes again without.
    reasoning_summary: bool = True
    #: Whether encrypted reasoning is asked for with ``include``. With None, it is if the model has
    #: ``reasoning_levels`` or an effort is asked for. It never is if ``reasoning_levels`` is empty.
    encrypted_reasoning: bool | None = None
    #: Whether tools say ``strict: false``. Without it, OpenAI makes their optional parameters required.
    tool_strict_field: bool = True
    #: Whether it has custom tools and ``apply_patch``. If not, such a tool goes as a function, and a custom call in a
    #: reply is one that the server has run itself, as xAI's searches of X are.
    custom_tools: bool = True
    #: Send a schema as Chat Completions' ``response_format`` too. llama.cpp ignores ``text.format``, and obeys that.
    chat_response_format: bool = False
    #: False where a reply that reached the limit on output is called ``completed`` (llama.cpp). Its usage then tells.
    reports_length: bool = True
