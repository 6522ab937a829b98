"""How a model differs from the plain Converse API."""

from typing import Literal

from .._shared.claude import ClaudeQuirks


class Quirks(ClaudeQuirks, frozen=True, kw_only=True):
    """The names that this wire reads from ``Model.quirks``, besides those of :class:`ClaudeQuirks`.

    The defaults send nothing that only some families accept, unless the caller asks for it.
    """

    #: Where the level of reasoning goes.
    #:
    #: - ``native``: Converse's own ``outputConfig.effort``.
    #: - ``claude``: every Claude, even one that doesn't think. :class:`ClaudeQuirks` says the rest.
    #: - ``reasoning``: ``reasoning.effort``, for GPT-5, GPT-6 and Grok.
    #: - ``reasoning_effort``: for gpt-oss, Kimi, GLM and DeepSeek V3.2.
    #: - ``reasoning_config``: for Qwen.
    #: - ``nova``: ``reasoningConfig``, for Nova 2.
    #: - ``none``: nowhere, for models that always reason, such as DeepSeek R1.
    #:
    #: The middle three send ``off`` as ``none``, and other levels under their own names.
    bedrock_reasoning: Literal[
        "native", "claude", "reasoning", "reasoning_effort", "reasoning_config", "nova", "none"
    ] = "native"
    #: Whether ``cachePoint`` blocks are accepted. True on Claude from 3.5 Haiku and 3.7 Sonnet on, and on Nova.
    cache_points: bool = False
    #: Whether the model carries on a last message of the assistant's. If not, it is told to continue. True on Nova,
    #: and on Claude up to 4.5.
    prefill: bool = False
    #: Whether a tool result's ``status`` is accepted. If not, an error says so in its text. True on Claude and Nova.
    result_status: bool = False
    #: Whether a tool result can hold images. If not, they follow the results. True on Claude and Nova.
    result_images: bool = False
    #: Whether tool results must have their message to themselves. True on Llama, Mistral and Writer.
    results_alone: bool = False
    #: Whether ``system`` is accepted. If not, it opens the first message. False on Titan, Mistral 7B and Mixtral.
    system_field: bool = True
    #: Whether a tool result can hold documents. If not, they follow the results. True on Claude.
    result_documents: bool = False
    #: The formats of document that may be larger than 4.5 MB: ``pdf`` from Claude 4, and also ``docx`` on Nova.
    large_documents: tuple[str, ...] = ()
