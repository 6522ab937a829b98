"""Errors are classified by what they say, the same for every vendor."""

import email.utils
import json
import sys
import time
from typing import get_args

import pytest
from openai.types.responses import ResponseError

from anyio_events import AssistantMessage, Failure, ReplyError
from anyio_events.llm import Secrets


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind", "retryable"),
    [
        (429, error("You exceeded your current quota", code="insufficient_quota"), "quota", False),
        (429, error("You exceeded your current quota", status="RESOURCE_EXHAUSTED"), "rate_limit", True),
        (400, error("Your credit balance is too low"), "quota", False),
        (402, error("Pay"), "quota", False),
        (429, {"message": "Too many tokens, please wait before trying again."}, "rate_limit", True),
        (
            413,
            error("Request too large on tokens per minute (TPM)", code="rate_limit_exceeded"),
            "context_overflow",
            False,
        ),
        (429, error("Rate limit on tokens per min (TPM): Limit 30,000, Requested 30,001."), "context_overflow", False),
        (429, error("Rate limit on tokens per min (TPM): Limit 300, Used 290, Requested 20."), "rate_limit", True),
        (429, error("Request too large on tokens per day (TPD): Limit 9, Requested 10."), "context_overflow", False),
        (429, error("Request too large on tokens_usage_based per min: Limit 9"), "context_overflow", False),
        (429, error("Request too large on output tokens per minute (OTPM)"), "invalid_request", False),
        (413, "", "context_overflow", False),
        (400, error("the request exceeds the available context size"), "context_overflow", False),
        (400, {"message": "Input is too long for requested model."}, "context_overflow", False),
        (400, {"error": "This model's maximum prompt length is 131072"}, "context_overflow", False),
        (400, error("max_tokens: 999999 > 64000, which is the maximum allowed"), "invalid_request", False),
        (400, error("filtered", code="content_filter"), "content_filter", False),
        (400, [error("API key expired.")], "auth", False),
        (400, error("prompt token count of 9 exceeds the limit of 8"), "context_overflow", False),
        (400, error("Prompt has 9 tokens, but the configured context size is 8 tokens"), "context_overflow", False),
        (400, error("The prompt (length 9) is longer than the maximum model length of 8"), "context_overflow", False),
        (400, error("the model is loaded with context length of only 8 tokens"), "context_overflow", False),
        (400, error("the input token count is 9 but model only supports up to 8"), "context_overflow", False),
        (400, error("Range of input length should be [1, 8]"), "context_overflow", False),
        (400, error("Prompt exceeds max length"), "context_overflow", False),
        (400, {"message": "too many total text bytes: 9 > 8"}, "context_overflow", False),
        (422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 8"}, "context_overflow", False),
        (504, error("deadline exceeded: context deadline exceeded"), "server", True),
        (400, error("Invalid schema for function 'authenticate_user'"), "invalid_request", False),
        (None, error("attempted to call tool 'get_rate_limit'", code="tool_use_failed"), "invalid_request", False),
        (400, error("API Key not found. Please pass a valid API key."), "auth", False),
        (403, {"error": "Your team doesn't have any credits yet."}, "quota", False),
        (403, error("Key limit exceeded (total limit)."), "quota", False),
        (429, error("Your prepayment credits are depleted.", status="RESOURCE_EXHAUSTED"), "quota", False),
        (429, error("Your project has exceeded its spending cap.", status="RESOURCE_EXHAUSTED"), "quota", False),
        (429, error("Suspended", type="exceeded_current_quota_error"), "quota", False),
        (429, error("Tokens per minute limit exceeded", code="token_quota_exceeded"), "rate_limit", True),
        (None, error("Output blocked by content filtering policy", type="invalid_request"), "content_filter", False),
        (404, "<html>Not Found</html>", "invalid_request", False),
        (408, "", "timeout", True),
        (409, "", "invalid_request", True),
        (500, error("oops"), "server", True),
        (529, error("Overloaded", type="overloaded_error"), "overloaded", True),
        (None, error("Overloaded", type="overloaded_error"), "overloaded", True),
        (None, error("Internal", type="api_error"), "server", True),
        (None, error("slow down", code=429), "rate_limit", True),
        (None, error("bad", type="invalid_request_error"), "invalid_request", False),
        (None, {"error": [[[[[[[None]]]]]]]}, "server", True),
    ],
)
def test_kinds(status, body, kind, retryable):
    raw = (body if isinstance(body, str) else json.dumps(body)).encode()
    failure = ReplyError.from_payload(raw, status=status).failure
    assert (failure.kind, failure.retryable, failure.status) == (kind, retryable, status)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "7"}, {}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, {}, 0.25),
        ({"x-amz-retry-after": "1500"}, {}, 1.5),
        ({"retry-after": "-3"}, {}, 0),
        ({"retry-after": "nan"}, {}, None),
        ({"retry-after": "soon"}, {}, None),
        ({}, error(details=[{"retryDelay": "31s"}]), 31),
    ],
)
def test_the_wait_that_a_server_asks_for(headers, body, seconds):
    assert ReplyError.from_payload(body, status=429, headers=headers).failure.retry_after == seconds


def test_retry_after_as_a_date_and_the_servers_own_advice():
    headers = {"retry-after": email.utils.formatdate(time.time() + 3600, usegmt=True), "x-should-retry": "false"}
    failure = ReplyError.from_payload(b"", status=503, headers=headers).failure
    assert 3000 < failure.retry_after <= 3600
    assert not failure.retryable


def test_of_the_codes_that_end_a_responses_stream_only_the_transient_are_retried():
    codes = get_args(ResponseError.model_fields["code"].annotation)
    retried = {code for code in codes if ReplyError.from_payload({"code": code, "message": "x"}).failure.retryable}
    assert retried == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}


def test_a_refused_field_is_named():
    body = {"detail": [{"type": "extra_forbidden", "loc": ["body", "store"], "msg": "Extra inputs are not permitted"}]}
    assert str(ReplyError.from_payload(body, status=422)) == "HTTP 422: body.store: Extra inputs are not permitted"


def test_raise_for_error():
    AssistantMessage("fine").raise_for_error()
    with pytest.raises(ReplyError, match="why") as raised:
        AssistantMessage(stop_reason="error", error_message="why", failure=Failure("auth")).raise_for_error()
    assert raised.value.failure.kind == "auth"


def test_an_error_is_made_when_nothing_can_be_imported(monkeypatch):
    def no_descriptor(name, *_):
        if name == "re":  # The C half of re asks for the other half, which is loaded.
            return sys.modules["re"]
        raise OSError("Too many open files")

    secrets = Secrets()
    secrets.add(key="a-secret-key")
    with monkeypatch.context() as patch:
        patch.setattr("builtins.__import__", no_descriptor)
        headers = {"retry-after": "Wed, 21 Oct 2099 07:28:00 GMT"}
        error = ReplyError.from_payload(b"slow down, a-secret-key", status=429, headers=headers)
        text = secrets.remove(str(error))
    assert (error.failure.kind, text) == ("rate_limit", "HTTP 429: slow down, [redacted]")
