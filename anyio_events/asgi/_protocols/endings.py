"""What a person is told when a run fails: a sentence for each cause, which says what to do."""

from collections.abc import Mapping
from typing import Any

from ...forms import revealed_error

_ADVICE = {
    "auth": "The server has no valid API key for the model. Ask whoever runs it to set one.",
    "rate_limit": "The model is getting too many requests. Wait a moment, and try again.",
    "quota": "The server's account with the model's vendor is out of credit. Ask whoever runs it to add some.",
    "overloaded": "The model is overloaded. Try again in a moment.",
    "context_overflow": "This chat is too long for the model. Start a new chat, or send less.",
    "invalid_request": "The model can't take this request. Try again without attachments, or start a new chat.",
    "invalid_output": "The model's answer didn't have the form that was asked for. Try again.",
    "content_filter": "The model's content filter stopped this reply. Try other words.",
    "server": "The model's vendor had an error. Try again in a moment.",
    "network": "The server couldn't reach the model. Try again in a moment.",
    "timeout": "The model took too long to answer. Try again.",
    "truncated": "The reply was cut off before its end. Try again.",
    "protocol": "The model's answer couldn't be read. Try again, and tell whoever runs the server if it goes on.",
    "internal": "Something went wrong on the server. Try again, and tell whoever runs it if it goes on.",
    "max_turns": "The assistant took too many steps. Send another message to let it go on.",
    "budget": "The assistant reached its spending limit for one answer. Send another message to let it go on.",
}


def failure_of(reply: Mapping[str, Any], reason: str = "error") -> tuple[str, str]:
    """The cause and the text for a run that ended for ``reason``, given the form of its last reply."""
    cause = reason if reason != "error" else (reply.get("failure") or {}).get("kind", "internal")
    advice = _ADVICE.get(cause, _ADVICE["internal"])
    return cause, f"{advice} ({revealed_error(reply) or cause})"
